"""Times MPI_Init, an all-reduce and MPI_Finalize, from the launcher's start to its exit."""
import argparse
import tempfile
from pathlib import Path

from harness.mpi import build_sum
from launch import compare, launchers_across

# Every launcher passes these on to its ranks.
TRANSPORT = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_btl_tcp_if_include": "eth0",
    "OMPI_MCA_mpi_yield_when_idle": 1,
    "UCX_TLS": "self,sm,tcp",
    "UCX_NET_DEVICES": "eth0",
}


def across_hosts(hosts, ranks, runs, directory):
    with launchers_across(hosts, ranks, directory) as (head, environment, words):
        environment |= {name: str(value) for name, value in TRANSPORT.items()}
        coordctl = [*words["coordctl"], "--framework", "mpi"]
        launchers = {
            library: {
                "coordctl": coordctl,
                "srun": [*words["srun"], f"--mpi={pmi}"],
                own: words[own],
            }
            for library, pmi, own in [("openmpi", "pmix", "Open MPI"), ("mpich", "pmi2", "Hydra")]
        }
        for library, commands in launchers.items():
            program = [build_sum(library, directory), hosts * ranks]
            compare(
                f"Init and all-reduce with {library} on {hosts} hosts x {ranks} ranks",
                {name: [*command, *program] for name, command in commands.items()},
                head,
                environment,
                runs,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("shapes", nargs="*", default=["8x2"], help="HOSTSxRANKS")
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        with tempfile.TemporaryDirectory(prefix="coord-bench-") as directory:
            across_hosts(*map(int, shape.split("x")), arguments.runs, Path(directory))


if __name__ == "__main__":
    main()
