coord_library(coordinator_contracts
  SOURCES contract.cc devices.cc hccl.cc jax.cc mindspore.cc mpi.cc node_rules.cc ray.cc
          task_builder.cc tensorflow.cc torch.cc
  DEPS common_job common_net common_ranktable common_time proto_cluster_service)
