"""What an agent and its helper processes take while nothing happens."""
import argparse
import os
import tempfile
import time
from pathlib import Path

from harness.cards import Cards
from harness.cluster import Cluster
from harness.processes import children_of, status_field

HOSTS = {
    "no cards": None,
    "8 cards, NVML": "nvidia",
    "8 cards, DCMI": "ascend",
    "8 cards, npu-smi": "ascend-tools",
}
SETTLING_SECONDS = 5


def with_descendants(pid: int) -> list[int]:
    return [pid, *(one for child in children_of(pid) for one in with_descendants(child))]


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond, and of the children that it has reaped."""
    reaped = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[13:15]
    clock = ~pid << 3 | 2  # As clock_getcpuclockid makes it.
    return time.clock_gettime(clock) + sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")


def megabytes(pids: list[int], field: str) -> float:
    return sum(int(status_field(pid, field).split()[0]) for pid in pids) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # The agent's slowest routine, describing the cards anew, comes round in this time.
    parser.add_argument("--seconds", type=int, default=180)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as name, Cluster(Path(name)) as cluster:
        for number, kind in enumerate(HOSTS.values()):
            env = kind and Cards(Path(name, f"{number}.cards"), kind, f"host={number}").env
            cluster.add(f"n{number}", env=env).ok("launch", "--hosts", f"n{number}", "true")
        time.sleep(SETTLING_SECONDS)
        families = [with_descendants(agent.process.pid) for agent in cluster.agents.values()]
        before = {pid: cpu_seconds(pid) for pids in families for pid in pids}
        time.sleep(seconds)
        print(f"{'':17} Processes  % of a core  Of it, helpers  Resident MB  Of it, not files")
        for host, pids in zip(HOSTS, families):
            assert with_descendants(pids[0]) == pids, f"{host}: a helper has come or gone"
            shares = [100 * (cpu_seconds(pid) - before[pid]) / seconds for pid in pids]
            print(
                f"{host:17} {len(pids):9}  {sum(shares):11.3f}  {sum(shares[1:]):14.3f}"
                f"  {megabytes(pids, 'VmRSS'):11.1f}  {megabytes(pids, 'RssAnon'):16.1f}"
            )


if __name__ == "__main__":
    main()
