"""Hosts with no coord daemons, which coordctl reaches through ssh or Slurm."""
import shlex
import subprocess
from pathlib import Path

from .cluster import Client
from .files import find
from .peers import start_slurm, start_ssh
from .processes import BIN, clean_environment, wait_until


class BareHosts(Client):
    """`way` holds the flags that reach the hosts, and `via` those that also choose h1 and h2."""

    def __init__(self, network, directory):
        super().__init__(directory, host=network.head)
        self.network = network
        for host in network.hosts:
            host.run("mount", "-t", "tmpfs", "none", "/var/tmp")

    def note_residents(self):
        self._residents = set()
        self._residents = set(self.strays())

    def strays(self):
        everyone = [self.network.head, *self.network.hosts]
        return [pid for host in everyone for pid in host.pids() if pid not in self._residents]

    def files(self):
        roots = [Path(f"/proc/{host.pid}/root/var/tmp") for host in self.network.hosts]
        return [path for root in roots for path in find(root)]

    def await_clean(self, seconds=60):
        wait_until(lambda: not self.strays(), "no process is left", seconds)
        assert self.files() == []

    def wrap_agent(self, script):
        """Flags that have each host run `script`, in which $AGENT is the real one."""
        folder = self.directory / "it's $(a) folder"
        folder.mkdir()
        (folder / "coord-agent").write_text(
            f"#!/bin/bash\nAGENT={shlex.quote(str(BIN / 'coord-agent'))}\n{script}\n"
        )
        (folder / "coord-agent").chmod(0o755)
        return ["--agent-dir", folder]


class SshHosts(BareHosts):
    def __init__(self, network, directory):
        super().__init__(network, directory)
        # No name resolves on these hosts: only this file knows them.
        self.config = directory / "ssh_config"
        self.config.write_text(
            "".join(f"Host {host.name}\n  HostName {host.address}\n" for host in network.hosts)
        )
        self.way = ["--ssh-command", f"{start_ssh(network, directory)} -F {self.config}"]
        self.via = [*self.way, "--hosts", "h1,h2"]
        self.note_residents()


class SlurmAllocation(BareHosts):
    """Two tasks on each of h1 and h2."""

    def __init__(self, network, directory):
        super().__init__(network, directory)
        network.resolve_names(directory)
        (directory / "slurm").mkdir()
        self.env.update(start_slurm(network, directory / "slurm"))
        salloc = ["salloc", "--quiet", "--nodelist=h[1-2]", "--ntasks-per-node=2"]
        self._salloc = subprocess.Popen(
            network.head.command(*salloc, "sh", "-c", "env; echo; exec cat"),
            env=clean_environment(**self.env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        while line := self._salloc.stdout.readline().rstrip("\n"):
            self.env.update([line.split("=", 1)] if line.startswith("SLURM_") else [])
        assert "SLURM_JOB_ID" in self.env
        self.way = self.via = []
        self.note_residents()

    def slurm(self, *words):
        return subprocess.run(
            self.host.command(*map(str, words)),
            env=clean_environment(**self.env),
            capture_output=True,
            text=True,
        )

    def close(self):
        super().close()
        self._salloc.communicate()
