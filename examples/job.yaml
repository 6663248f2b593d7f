# yaml-language-server: $schema=../docs/job.schema.json
# Trains train.py on four ranks, from any directory: coordctl launch -f examples/job.yaml
name: train
ranks-per-node: 4
timeout: 10m
command: python3 train.py
env:
  TORCHINDUCTOR_CACHE_DIR: ${HOME}/.cache/inductor/${local_rank}
