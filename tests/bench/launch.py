"""Times a launch, from the command's start to its exit, beside other launchers."""
import argparse
import contextlib
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness.cluster import Cluster
from harness.hosts import Loopback, Network
from harness.peers import start_slurm, start_ssh
from harness.processes import BIN, clean_environment

TRUE = "/bin/true"
COORDCTL = [BIN / "coordctl", "launch", "--cards", "none"]
OPEN_MPI = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
FLOOR = "no launcher"


def floor(ranks):
    return ["sh", "-c", f"for i in {' '.join(map(str, range(ranks)))}; do {TRUE} & done; wait"]


def compare(title, commands, host, environment, runs):
    """Interleaves the launchers, so that a busy moment costs them all alike."""
    times = {name: [] for name in commands}
    for run in range(runs + 1):
        for name, command in commands.items():
            time.sleep(0.3)  # Let the last launcher's daemons finish tidying up.
            start = time.perf_counter()
            result = subprocess.run(
                host.command(*map(str, command)),
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
            elapsed = time.perf_counter() - start
            assert result.returncode == 0, (name, result)
            if run > 0:
                times[name].append(1000 * elapsed)

    ours = statistics.median(times["coordctl"])
    print(f"\n{title}; {runs} runs\n{'':14} {'median ms':>10} {'range':>15} {'/ coordctl':>11}")
    for name, samples in times.items():
        median, spread = statistics.median(samples), f"{min(samples):.0f}-{max(samples):.0f}"
        print(f"{name:14} {median:10.1f} {spread:>15} {median / ours:10.2f}x", flush=True)


@contextlib.contextmanager
def launchers_across(hosts, ranks, directory):
    """Gives the head node, its variables, and each launcher's words before the program."""
    total = hosts * ranks
    with Network(hosts) as network, Cluster(directory, host=network.head) as cluster:
        network.resolve_names(directory)
        ssh = start_ssh(network, directory)
        (directory / "slurm").mkdir()
        slurm = start_slurm(network, directory / "slurm", ranks)
        cluster.add_hosts(network.hosts)
        slots = ",".join(f"{host.name}:{ranks}" for host in network.hosts)
        hydra = ["mpiexec.hydra", "-launcher", "ssh", "-launcher-exec", ssh, "-iface", "eth0"]
        mpirun = [*OPEN_MPI, "--mca", "plm_rsh_agent", ssh, "--mca", "oob_tcp_if_include", "eth0"]
        launchers = {
            "coordctl": [*COORDCTL, "-N", hosts, "--ranks-per-node", ranks],
            "coordctl --ssh": [*COORDCTL, "--ssh-command", ssh, "--hosts", slots],
            "srun": ["srun", "--quiet", "-N", hosts, "-n", total],
            "Hydra": [*hydra, "-hosts", slots, "-np", total],
            "Open MPI": [*mpirun, "-H", slots, "-np", total],
        }
        yield network.head, clean_environment(**cluster.env, **slurm), launchers


def across_hosts(hosts, ranks, runs, directory):
    with launchers_across(hosts, ranks, directory) as (head, environment, launchers):
        commands = {name: [*words, TRUE] for name, words in launchers.items()}
        commands[FLOOR] = floor(hosts * ranks)
        compare(f"{TRUE} on {hosts} hosts x {ranks} ranks", commands, head, environment, runs)


def one_host(ranks, runs, torchrun, directory):
    commands = {
        "coordctl": [*COORDCTL, "--ranks-per-node", ranks, TRUE],
        "Hydra": ["mpiexec.hydra", "-np", ranks, TRUE],
        "Open MPI": [*OPEN_MPI, "-np", ranks, TRUE],
        "torchrun": [torchrun, "--standalone", "--nproc-per-node", ranks, "--no-python", TRUE],
        FLOOR: floor(ranks),
    }
    environment = clean_environment(HOME=directory)
    compare(f"{TRUE} on {ranks} ranks, no cluster", commands, Loopback(), environment, runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torchrun", required=True)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument(
        "shapes",
        nargs="*",
        default=["32x8", "8x2", "8"],
        help="HOSTSxRANKS, or RANKS for no cluster",
    )
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        *hosts, ranks = map(int, shape.split("x"))
        with tempfile.TemporaryDirectory(prefix="coord-bench-") as directory:
            if hosts:
                across_hosts(hosts[0], ranks, arguments.runs, Path(directory))
            else:
                one_host(ranks, arguments.runs, arguments.torchrun, Path(directory))


if __name__ == "__main__":
    main()
