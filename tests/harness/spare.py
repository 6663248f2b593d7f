"""Telling an agent's spare executor from what its tasks have left."""
from pathlib import Path

from .processes import children_of, name_of, wait_until


def is_spare(pid):
    """Both of its processes hold their directory open, which a task would have renamed."""
    try:
        return Path(f"/proc/{pid}/fd/5").readlink().name.startswith("errand-spare-")
    except OSError:
        return False


def await_spare(agent):
    wait_until(lambda: any(map(is_spare, children_of(agent.process.pid))), "there is a spare")


def leftovers(hosts):
    """The names of what runs on these namespace hosts, other than what an idle agent has."""
    names = set()
    for host in hosts:
        pids = host.pids()
        one_spare = list(filter(is_spare, pids))[:2]
        names |= {name_of(pid) for pid in pids if pid not in one_spare}
    return names - {"coord-agent", "coord-discover", None}
