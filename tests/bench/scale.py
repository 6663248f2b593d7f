"""Measures coordd under made-up hosts, which share this machine with it and start no ranks."""
import argparse
import os
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from harness.cluster import Cluster
from harness.load import Load
from harness.processes import peak_memory_mib

IDLE_SECONDS = 10  # Every host sends a heartbeat or two.
FENCE_BYTES = 64
# About what a login shell has. Every host is sent it.
ENVIRONMENT = {f"SITE_SETTING_{i}": f"/opt/site/software/package-{i}/lib64" for i in range(50)}
COLUMNS = ["Wall ms", "coordd CPU ms", "coordd peak MiB", "Bytes to a host", "CPU less idle"]


def cpu_seconds(pid):
    """By the clock that clock_getcpuclockid(3) gives."""
    return time.clock_gettime(~pid << 3 | 2)


class Bench:
    def __init__(self, cluster, load):
        self.cluster, self.load = cluster, load
        self.rows = {}
        self.idle_share = 0  # Of a core, that the heartbeats of all hosts take.

    def once(self, work):
        coordd = self.cluster.coordd
        pid = coordd.process.pid
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
        sent = self.load.tell("count")["bytes"]
        cpu, start = cpu_seconds(pid), time.perf_counter()
        work()
        wall = time.perf_counter() - start
        cpu = cpu_seconds(coordd.process.pid) - (cpu if coordd.process.pid == pid else 0)
        sent = self.load.tell("count")["bytes"] - sent
        return 1e3 * wall, 1e3 * cpu, peak_memory_mib(coordd.process.pid), sent / self.load.hosts

    def measure(self, name, work, runs=1, all_connected=True):
        row = [statistics.median(column) for column in zip(*(self.once(work) for _ in range(runs)))]
        if all_connected and self.idle_share:
            row.append(row[1] - self.idle_share * row[0])
        self.rows[name] = row
        print(f"{self.load.hosts} hosts: {name}:", *(f"{n:.0f}" for n in row), file=sys.stderr)
        return row

    def command(self, name, *words, runs=3):
        with open(os.devnull, "wb") as nowhere:
            self.measure(name, lambda: self.cluster.ok(*words, stdout=nowhere), runs)

    def slowest_status(self):
        """Of another job, asked for without a pause from a launch's start to its end."""
        small = self.cluster.detach("true")
        self.cluster.ok("wait", small)
        launch = self.cluster.start("launch", "--nodes", self.load.hosts, "true")
        waits = []
        while launch.poll() is None:
            start = time.perf_counter()
            self.cluster.ok("status", small)
            waits.append(1e3 * (time.perf_counter() - start))
        assert launch.returncode == 0, launch.communicate()
        self.rows["`status` during a launch: median"] = [statistics.median(waits)]
        self.rows["`status` during a launch: slowest"] = [max(waits)]

    def run(self):
        load = self.load
        everywhere = ["launch", "--nodes", load.hosts]
        self.measure("Join", load.join)
        wall, cpu, *_ = self.measure(f"Idle for {IDLE_SECONDS} s", lambda: time.sleep(IDLE_SECONDS))
        self.idle_share = cpu / wall
        self.command("`nodes`", "nodes")
        self.command("`topo`", "topo")
        self.command("Launch on 2 hosts", "launch", "--nodes", 2, "true", runs=9)
        self.command("Launch", *everywhere, "--hccl", "none", "true")
        self.command("Launch, a line from each rank", *everywhere, "--hccl", "none", "echo", runs=1)
        self.command("Launch with a rank table", *everywhere, "true")
        self.slowest_status()

        job = load.start_job("--framework", "mpi")
        self.measure("MPI fence, empty", lambda: load.fence(0), runs=3)
        self.measure(f"MPI fence, {FENCE_BYTES} B from each host", lambda: load.fence(FENCE_BYTES))
        self.cluster.ok("stop", job)

        job = load.start_job()
        self.command("`status` of a job on all hosts", "status", job)
        self.measure("Reconnect, with that job running", load.restart_coordd, all_connected=False)
        self.command("Stop", "stop", job, runs=1)
        self.measure("Reconnect, idle", load.restart_coordd, all_connected=False)

        load.scatter()
        self.command("Launch with a table of random addresses", *everywhere, "true", runs=1)
        self.measure("`check`, until round 1 is planned", load.plan_check)


def print_table(sizes, results):
    """Each cell has a figure for each size, and then the ratio of the last to the first."""
    table = [[" / ".join(f"{size:,}" for size in sizes) + " hosts", *COLUMNS]]
    for name in results[0]:
        cells = []
        for figures in zip(*(rows[name] for rows in results)):
            ratio = f" ({figures[-1] / figures[0]:.1f}x)" if sizes[1:] and figures[0] >= 1 else ""
            cells.append(" / ".join(f"{figure:,.0f}" for figure in figures) + ratio)
        table.append([name, *cells, *[""] * (len(COLUMNS) - len(cells))])
    widths = [max(map(len, column)) for column in zip(*table)]
    table.insert(1, ["-" * width for width in widths])
    for row in table:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths)), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", nargs="*", type=int, default=[1_000, 10_000])
    sizes = parser.parse_args().hosts
    results, lost = [], 0
    for hosts in sizes:
        with tempfile.TemporaryDirectory() as name, Cluster(Path(name)) as cluster:
            cluster.env.update(ENVIRONMENT)
            with closing(Load(cluster, hosts)) as load:
                bench = Bench(cluster, load)
                bench.run()
                results.append(bench.rows)
                lost += load.lost
    print_table(sizes, results)
    print(f"\nHealthy nodes declared lost: {lost}")
    return 1 if lost else 0


if __name__ == "__main__":
    sys.exit(main())
