"""A C program, built for either family of MPI."""
import os
import subprocess
from pathlib import Path

from .processes import clean_environment

# Debian's, unless COORD_OPENMPI_CC names the compiler of another Open MPI.
COMPILERS = {"openmpi": os.environ.get("COORD_OPENMPI_CC", "mpicc.openmpi"), "mpich": "mpicc.mpich"}


def build_sum(library, directory):
    program = directory / f"sum-{library}"
    source = Path(__file__).with_name("mpi_sum.c")
    subprocess.run(
        [COMPILERS[library], "-o", program, source],
        env=clean_environment(HOME=directory, OMPI_CC="gcc"),
        check=True,
    )
    return program
