"""Times launches beside other launchers, and beside the same processes with no launcher."""
import argparse
import collections
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from harness.mpi import build_sum
from harness.processes import is_alive, read_pids
from race import in_background, many_hosts, one_host, race, shell_loop

TRUE = "/bin/true"
FLOOR = "no launcher"
EVERYONE = ["coordctl", "srun", "Hydra", "Open MPI"]

# Rank 3 fails when its FIFO is closed, and the others sleep.
MORTAL = """#!/bin/sh
: >"$1/pids/$$"
[ "${OMPI_COMM_WORLD_RANK:-${SLURM_PROCID:-$RANK}}" = 3 ] || exec sleep 600
read -r _ <"$1/fifo"
exit 7
"""

# Each rank prints the host's clock, in a single write.
ALL_REDUCE = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
assert total.item() == 2
os.write(1, f"reduced at {time.monotonic()}\\n".encode())
dist.destroy_process_group()
"""

# Every launcher passes these on to its ranks.
MPI_TRANSPORT = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_btl_tcp_if_include": "eth0",
    "OMPI_MCA_mpi_yield_when_idle": 1,
    "UCX_TLS": "self,sm,tcp",
    "UCX_NET_DEVICES": "eth0",
}


def start_to_exit(title, track, commands, runs, **variables):
    race(title, commands, lambda _, command: track.run(command, **variables)[0], runs)


def start(hosts, ranks, options):
    with many_hosts(hosts, ranks) as track:
        commands = {**track.commands(EVERYONE, TRUE), FLOOR: shell_loop(hosts * ranks, TRUE)}
        start_to_exit(f"{TRUE} on {hosts} hosts x {ranks} ranks", track, commands, options.runs)


def ssh(hosts, ranks, options):
    with many_hosts(hosts, ranks) as track:
        commands = track.commands(["coordctl --ssh", "Hydra", "Open MPI"], TRUE)
        remote = f"{track.launchers['ssh'][0]} h$((i + 1)) '{in_background(ranks, TRUE)}; wait'"
        commands["ssh alone"] = shell_loop(hosts, remote)
        title = f"{TRUE} through ssh on {hosts} hosts x {ranks} ranks"
        start_to_exit(title, track, commands, options.runs)


def local(_hosts, ranks, options):
    with one_host(ranks, options.torch / "bin/torchrun") as track:
        commands = {**track.commands(track.launchers, TRUE), FLOOR: shell_loop(ranks, TRUE)}
        start_to_exit(f"{TRUE} on {ranks} ranks, no cluster", track, commands, options.runs)


def death(hosts, ranks, options):
    with many_hosts(hosts, ranks) as track:
        script, fifo, pids = (track.directory / name for name in ("mortal", "fifo", "pids"))
        script.write_text(MORTAL)
        script.chmod(0o755)
        os.mkfifo(fifo)

        def measure(name, command):
            pids.mkdir()
            launcher = track.start(command)
            with fifo.open("w"):
                alive = read_pids(pids, hosts * ranks)
                time.sleep(1)  # So that only the end is timed, and nothing of the start.
                began = time.monotonic()
            launcher.communicate()
            ended = time.monotonic()
            while alive := list(filter(is_alive, alive)):
                ended = time.monotonic()
            assert launcher.returncode == 7 or (name == "srun" and launcher.returncode > 128), name
            shutil.rmtree(pids)
            return ended - began

        # Hydra lets the other ranks run on.
        commands = track.commands(["coordctl", "srun", "Open MPI"], script, track.directory)
        ranks_in_background = in_background(hosts * ranks, f"RANK=$i {script} {track.directory}")
        commands[FLOOR] = [
            "bash",
            "-c",
            f"{ranks_in_background}; wait -n; kill $(jobs -p); wait; exit 7",
        ]
        title = f"One rank's death to the end of all, on {hosts} hosts x {ranks} ranks"
        race(title, commands, measure, options.runs)


def pytorch(_hosts, _ranks, options):
    with one_host(2, options.torch / "bin/torchrun") as track:
        script = track.directory / "all_reduce.py"
        script.write_text(ALL_REDUCE)
        python = options.torch / "bin/python"

        def measure(_, command):
            began = time.monotonic()
            times = re.findall(rb"reduced at (\S+)", track.run(command, OMP_NUM_THREADS=1)[1])
            assert len(times) == 2
            return max(map(float, times)) - began

        commands = track.commands(["coordctl", "torchrun"], python, script)
        rendezvous = "WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29617"
        commands[FLOOR] = shell_loop(2, f"RANK=$i {rendezvous} {python} {script}")
        race("PyTorch's start to its first all-reduce, on 2 ranks", commands, measure, options.runs)


def whole_lines(printed, lines):
    """How many of `lines` came whole and in order, summed over the ranks' labels."""
    label = re.compile(rb"\[(?:\d+,)?(\d+)\](?: |<stdout>:)| *(\d+): ")
    expected = collections.Counter()
    number = {line: index for index, line in enumerate(lines)}
    count = 0
    for line in printed:
        if found := label.match(line):
            index = number.get(line[found.end() :], -1)
            if index >= expected[found[0]]:
                expected[found[0]] = index + 1
                count += 1
    return count


def output(hosts, ranks, options):
    with many_hosts(hosts, ranks) as track:
        lines = [b"step %07d %s\n" % (i, b"x" * (26 + i % 121)) for i in range(160_000)]
        source = track.directory / "lines"
        source.write_bytes(b"".join(lines))
        total_lines, total_bytes = (hosts * ranks * n for n in (len(lines), source.stat().st_size))
        damaged = {}

        def measure(name, command):
            with tempfile.TemporaryFile("a+b", dir="/dev/shm") as printed:
                seconds, _ = track.run(command, stdout=printed)
                printed.seek(0)
                # Counting takes longer than the run, so a peer's lines are counted only once.
                if name == "coordctl" or name not in [*damaged, FLOOR]:
                    damaged[name] = total_lines - whole_lines(printed, lines)
                if name == "coordctl":
                    printed.seek(0)
                    assert (damaged[name], sum(1 for _ in printed)) == (0, total_lines)
            return seconds

        labels = {"srun": ["--label"], "Hydra": ["-prepend-rank"], "Open MPI": ["--tag-output"]}
        commands = {
            name: [*track.launchers[name], *labels.get(name, []), "cat", source]
            for name in EVERYONE
        }
        commands[FLOOR] = shell_loop(hosts * ranks, f"cat {source}")
        title = f"Labelled output of {hosts} hosts x {ranks} ranks, {total_bytes / 1e6:.0f} MB"
        for name, median in race(title, commands, measure, options.runs).items():
            loss = f", {damaged[name]} lines lost or torn" if name in damaged else ", unlabelled"
            print(f"{name}: {total_bytes / median / 1e3:.0f} MB/s{loss}")


def mpi(library, hosts, ranks, options):
    pmi, own = {"openmpi": ("pmix", "Open MPI"), "mpich": ("pmi2", "Hydra")}[library]
    with many_hosts(hosts, ranks) as track:
        program = build_sum(library, track.directory)
        flags = {"coordctl": ["--framework", "mpi"], "srun": [f"--mpi={pmi}"], own: []}
        commands = {
            name: [*track.launchers[name], *words, program, hosts * ranks]
            for name, words in flags.items()
        }
        # Without a launcher, each is a world of its own.
        alone = f"OMPI_MCA_ess_singleton_isolated=1 {program} 1"
        commands[FLOOR] = shell_loop(hosts * ranks, alone)
        title = f"MPI init and all-reduce with {library} on {hosts} hosts x {ranks} ranks"
        start_to_exit(title, track, commands, options.runs, **MPI_TRANSPORT)


ROWS = {
    "start": (start, ["32x8", "8x2"]),
    "death": (death, ["32x8"]),
    "local": (local, ["1x8"]),
    "pytorch": (pytorch, ["1x2"]),
    "output": (output, ["8x2"]),
    "openmpi": (lambda *rest: mpi("openmpi", *rest), ["8x2"]),
    "mpich": (lambda *rest: mpi("mpich", *rest), ["8x2"]),
    "ssh": (ssh, ["32x8"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", type=Path, required=True, help="the prefix that has PyTorch")
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument(
        "rows", nargs="*", default=ROWS, metavar="ROW[:HOSTSxRANKS]", help=", ".join(ROWS)
    )
    options = parser.parse_args()
    if options.runs < 2:
        parser.error("a spread takes at least 2 runs")
    sys.stdout.reconfigure(line_buffering=True)
    for row in options.rows:
        name, _, shape = row.partition(":")
        if name not in ROWS:
            parser.error(f"there is no row {name}; there are {', '.join(ROWS)}")
        measure, shapes = ROWS[name]
        for shape in [shape] if shape else shapes:
            measure(*map(int, shape.split("x")), options)


if __name__ == "__main__":
    main()
