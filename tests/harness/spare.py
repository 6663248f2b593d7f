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
    names = {name_of(pid) for host in hosts for pid in host.pids() if not is_spare(pid)}
    return names - {"coord-agent", "coord-discover", None}
