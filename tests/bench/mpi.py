"""Times MPI_Init, an all-reduce and MPI_Finalize, from the launcher's start to its exit."""
import argparse
import tempfile
from pathlib import Path

from harness.cluster import Cluster
from harness.hosts import Network
from harness.mpi import build_sum
from harness.peers import start_slurm, start_ssh
from harness.processes import BIN, clean_environment
from launch import OPEN_MPI, compare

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
    total = hosts * ranks
    with Network(hosts) as network, Cluster(directory, host=network.head) as cluster:
        network.resolve_names(directory)
        ssh = start_ssh(network, directory)
        (directory / "slurm").mkdir()
        slurm = start_slurm(network, directory / "slurm", ranks)
        cluster.add_hosts(network.hosts)
        environment = clean_environment(**cluster.env, **slurm, **TRANSPORT)

        slots = ",".join(f"{host.name}:{ranks}" for host in network.hosts)
        coordctl = [BIN / "coordctl", "launch", "--framework", "mpi", "--cards", "none"]
        coordctl += ["-N", hosts, "--ranks-per-node", ranks]
        srun = ["srun", "--quiet", "-N", hosts, "-n", total]
        mpirun = [*OPEN_MPI, "--mca", "plm_rsh_agent", ssh, "--mca", "oob_tcp_if_include", "eth0"]
        hydra = ["mpiexec.hydra", "-launcher", "ssh", "-launcher-exec", ssh, "-iface", "eth0"]
        launchers = {
            "openmpi": {
                "coordctl": coordctl,
                "srun": [*srun, "--mpi=pmix"],
                "Open MPI": [*mpirun, "-H", slots, "-np", total],
            },
            "mpich": {
                "coordctl": coordctl,
                "srun": [*srun, "--mpi=pmi2"],
                "Hydra": [*hydra, "-hosts", slots, "-np", total],
            },
        }
        for library, commands in launchers.items():
            program = [build_sum(library, directory), total]
            compare(
                f"Init and all-reduce with {library} on {hosts} hosts x {ranks} ranks",
                {name: [*command, *program] for name, command in commands.items()},
                network.head,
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
