"""Test hosts: this machine itself, or network namespaces on a bridge that leads nowhere else."""
import os
import signal
import subprocess
from pathlib import Path

from .processes import clean_environment, wait_until


class Loopback:
    address = "127.0.0.1"

    def command(self, *words, cwd=None):
        return ["env", "-C", str(cwd or "."), *words]


class After(Loopback):
    """This host with mounts of its own, after a shell command has set it up."""

    def __init__(self, script):
        self._script = script

    def command(self, *words, cwd=None):
        return ["unshare", "--mount", "sh", "-ec", f'{self._script}; exec "$@"', "sh", *words]


class Namespace:
    """A host with its own network, host name and mounts. It lasts while it has processes."""

    def __init__(self, name, address=None):
        self.name, self.address = name, address
        self._keeper = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", "sh", "-ec"]
            + ['hostname "$0"; ip link set lo up; echo ready; exec cat', name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=clean_environment(),
        )
        assert self._keeper.stdout.readline() == b"ready\n", "cannot create a network namespace"
        self.pid = self._keeper.pid
        self._network = os.readlink(f"/proc/{self.pid}/ns/net")

    def command(self, *words, cwd=None):
        enter = ["nsenter", f"--target={self.pid}", "--net", "--uts", "--mount"]
        return [*enter, "env", "-C", str(cwd or "/"), *words]

    def run(self, *words, stdin=None):
        subprocess.run(self.command(*words), input=stdin, env=clean_environment(), check=True)

    def ip(self, *lines):
        self.run("ip", "-batch", "-", stdin="\n".join(lines).encode())

    def pids(self):
        """Everything in here was started by the test that made the namespace."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if os.readlink(entry / "ns/net") == self._network:
                    found.append(int(entry.name))
            except OSError:
                continue
        return [pid for pid in found if pid != self.pid]

    def _signal_all(self, number):
        pids = self.pids()
        for pid in pids:
            try:
                os.kill(pid, number)
            except ProcessLookupError:
                continue
        return pids

    def kill_all(self):
        """None of them lives to see another die."""
        self._signal_all(signal.SIGSTOP)
        wait_until(lambda: not self._signal_all(signal.SIGKILL), f"{self.name} is empty")

    def close(self):
        self.kill_all()
        self._keeper.communicate()


class Network:
    """A head node h0 and hosts h1 to hN, whose names do not resolve."""

    def __init__(self, count):
        self._switch = Namespace("switch")
        self._switch.ip("link add br0 type bridge", "link set br0 up")
        self.head, *self.hosts = [self._add(number) for number in range(count + 1)]

    def _add(self, number):
        host = Namespace(f"h{number}", f"10.77.{number // 200}.{number % 200 + 1}")
        # A trap for launchers that take the first interface: every host has this same address.
        host.ip(
            "link add docker0 type bridge",
            "addr add 172.17.0.1/16 dev docker0",
            "link set docker0 up",
        )
        self._switch.ip(
            f"link add {host.name} type veth peer name eth0 netns {host.pid}",
            f"link set {host.name} master br0 up",
        )
        host.ip(f"addr add {host.address}/16 dev eth0", "link set eth0 up")
        return host

    def resolve_names(self, directory):
        """Gives every host an /etc/hosts that lists them all."""
        everyone = [self.head, *self.hosts]
        lines = ["127.0.0.1 localhost"] + [f"{host.address} {host.name}" for host in everyone]
        (directory / "hosts").write_text("\n".join(lines) + "\n")
        for host in everyone:
            host.run("mount", "--bind", directory / "hosts", "/etc/hosts")

    def set_plugged_in(self, host, plugged_in):
        self._switch.ip(f"link set {host.name} {'master br0' if plugged_in else 'nomaster'}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in [self.head, *self.hosts, self._switch]:
            host.close()
