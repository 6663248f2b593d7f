coord_library(coordctl_migrate
  SOURCES dialect.cc mpirun.cc slurm.cc torchrun.cc
  DEPS common_text)
