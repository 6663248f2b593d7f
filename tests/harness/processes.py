"""Paths, waiting, and looking at processes."""
import os
import time
from pathlib import Path

from .files import contents, find

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("COORD_BUILD", ROOT / "build"))
BIN = BUILD / "bin"
PYTHON = "/usr/bin/python3"  # Debian's, which has its python3-torch.
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def clean_environment(**extra):
    """What the programs under test get: nothing of the developer's own set-up."""
    sanitizers = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    return {"PATH": PATH, **sanitizers, **{name: str(value) for name, value in extra.items()}}


def wait_until(condition, what, seconds=60):
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return value


def status_field(pid, name):
    """A field of /proc/PID/status, or None if there is no such process."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return next(line.split(":", 1)[1].strip() for line in lines if line.startswith(name + ":"))


def is_alive(pid):
    return (status_field(pid, "State") or "Z")[0] not in "ZX"


def name_of(pid):
    return status_field(pid, "Name")


def parent_of(pid):
    return int(status_field(pid, "PPid"))


def children_of(pid):
    lists = contents(find(f"/proc/{pid}/task", "*/children")).values()
    return [int(child) for listed in lists for child in listed.split()]


def peak_memory_mib(pid):
    return int(status_field(pid, "VmHWM").split()[0]) / 1024


def read_pids(directory, count):
    """Waits until `count` processes have each left a file named after their pid."""
    wait_until(lambda: len(os.listdir(directory)) >= count, f"{count} processes have started")
    return [int(name) for name in os.listdir(directory)]
