# yaml-language-server: $schema=../../docs/job.schema.json
# TensorFlow on every card of an Ascend host. Copy this file to where your train.py is.
hccl: ranktable
bind: 48-143 # One list, so all ranks share it.
command: python3 train.py

setup: ${ASCEND_ROOT:-/usr/local/Ascend}/ascend-toolkit/set_env.sh

env:
  SOC_VERSION: Ascend910
  HCCL_CONNECT_TIMEOUT: 600
  FUSION_TENSOR_SIZE: 2000000000
  MOX_USE_TF_ESTIMATOR: 0
  MOX_USE_NPU: 1
  MOX_USE_TDT: 1
  HEARTBEAT: 1
  CONITNUE_TRAIN: true # So spelled.
  GE_AICPU_FLAG: 1
  NEW_GE_FE_ID: 1
  EXPERIMENTAL_DYNAMIC_PARTITION: 1
  ENABLE_FORCE_V2_CONTROL: 1
