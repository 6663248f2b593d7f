"""Times launchers against each other, on test hosts that they share."""
import contextlib
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness.cluster import Cluster
from harness.hosts import Network
from harness.peers import start_slurm, start_ssh
from harness.processes import BIN, clean_environment

COORDCTL = [BIN / "coordctl", "launch", "--cards", "none"]
OPEN_MPI = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]


def in_background(count, command, then=""):
    """Shell text that starts `count` copies of `command`, with $i from 0."""
    return f"for i in {' '.join(map(str, range(count)))}; do {command} & {then}done"


def shell_loop(count, command):
    """It fails if any of them does."""
    started = in_background(count, command, 'set -- "$@" $!; ')
    return ["sh", "-c", f"{started}; for pid; do wait $pid || exit; done"]


class Track:
    """Where commands run. `launchers` holds each one's words before the program."""

    def __init__(self, directory, launchers, enter=(), **variables):
        self.directory, self.launchers = directory, launchers
        self._enter, self._variables = enter, variables

    def commands(self, names, *program):
        return {name: [*self.launchers[name], *program] for name in names}

    def start(self, command, stdout=subprocess.PIPE, **variables):
        return subprocess.Popen(
            [str(word) for word in [*self._enter, *command]],
            env=clean_environment(**self._variables, **variables),
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
        )

    def run(self, command, **options):
        """Gives the seconds from its start to its exit, and its output."""
        start = time.monotonic()
        process = self.start(command, **options)
        out, err = process.communicate()
        seconds = time.monotonic() - start
        assert process.returncode == 0, (command, err)
        return seconds, out


@contextlib.contextmanager
def one_host(ranks, torchrun):
    with tempfile.TemporaryDirectory(prefix="coord-bench-") as name:
        launchers = {
            "coordctl": [*COORDCTL, "--ranks-per-node", ranks],
            "Hydra": ["mpiexec.hydra", "-np", ranks],
            "Open MPI": [*OPEN_MPI, "-np", ranks],
            "torchrun": [torchrun, "--standalone", "--nproc-per-node", ranks, "--no-python"],
        }
        yield Track(Path(name), launchers, HOME=name)


@contextlib.contextmanager
def many_hosts(hosts, ranks):
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="coord-bench-")))
        network = stack.enter_context(Network(hosts))
        cluster = stack.enter_context(Cluster(directory, host=network.head))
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
            "srun": ["srun", "--quiet", "--kill-on-bad-exit", "-N", hosts, "-n", hosts * ranks],
            "Hydra": [*hydra, "-hosts", slots, "-np", hosts * ranks],
            "Open MPI": [*mpirun, "-H", slots, "-np", hosts * ranks],
            "ssh": [ssh],
        }
        enter = network.head.command(cwd=directory)
        yield Track(directory, launchers, enter, **cluster.env, **slurm)


def race(title, commands, measure, runs):
    """Prints and returns the medians of `measure(name, command)`, which gives seconds.

    The commands take turns, so that a busy moment costs them all alike. The first is ours.
    """
    times = {name: [] for name in commands}
    for _ in range(runs + 1):
        for name, command in commands.items():
            time.sleep(0.5)  # Let the last launcher's daemons finish tidying up.
            times[name].append(1000 * measure(name, command))

    medians = {name: statistics.median(samples[1:]) for name, samples in times.items()}
    ours = next(iter(medians.values()))
    print(f"\n{title}; {runs} runs")
    print(f"{'':16} {'median ms':>10} {'quartiles':>15} {'range':>15} {'/ ours':>8}")
    for name, (_warm_up, *samples) in times.items():
        low, median, high = statistics.quantiles(samples, method="inclusive")
        middle, whole = f"{low:.1f}-{high:.1f}", f"{min(samples):.1f}-{max(samples):.1f}"
        print(f"{name:16} {median:10.1f} {middle:>15} {whole:>15} {median / ours:7.2f}x")
    return medians
