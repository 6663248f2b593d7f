# yaml-language-server: $schema=../../docs/job.schema.json
# The same job without a rank table. The first node is the chief, unless --chief-ip names another.
include: mxrec
hccl: chief
command: python3 main.py
