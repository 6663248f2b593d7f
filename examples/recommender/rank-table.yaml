# yaml-language-server: $schema=../../docs/job.schema.json
# A recommender on every card of one Ascend host, or of several with --nodes. coord builds the rank
# table. Copy this file and profiles/ to where your main.py is.
include: mxrec
hccl: ranktable
command: python3 main.py
