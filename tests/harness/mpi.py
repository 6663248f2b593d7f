"""A C program, built for either family of MPI."""
import os
import shutil
import subprocess
from pathlib import Path

from .processes import clean_environment

# Debian's, unless a variable names the compiler of another build.
COMPILERS = {
    "openmpi": os.environ.get("COORD_OPENMPI_CC", "mpicc.openmpi"),
    "mpich": os.environ.get("COORD_MPICH_CC", "mpicc.mpich"),
}


def build_sum(library, directory):
    program = directory / f"sum-{library}"
    source = Path(__file__).with_name("mpi_sum.c")
    libraries = Path(shutil.which(COMPILERS[library])).parents[1] / "lib"
    subprocess.run(
        [COMPILERS[library], f"-Wl,-rpath,{libraries}", "-o", program, source],
        env=clean_environment(HOME=directory, OMPI_CC="gcc", MPICH_CC="gcc"),
        check=True,
    )
    return program
