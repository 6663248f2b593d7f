"""What the other launchers need on the test hosts: an sshd on each, and Slurm."""
import os
import subprocess
from pathlib import Path

from .processes import clean_environment, wait_until


def start_ssh(network, directory):
    """Returns an ssh command that reaches the hosts without asking anything."""
    for key in ("user_key", "host_key"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / key], check=True
        )
    (directory / "sshd_config").write_text(
        f"HostKey {directory}/host_key\nAuthorizedKeysFile {directory}/user_key.pub\n"
        # An empty home, so that no one's shell start-up files are timed.
        f"SetEnv HOME={directory}\nStrictModes no\nUsePAM no\nMaxStartups 200\n"
    )
    (directory / "known_hosts").write_text("* " + (directory / "host_key.pub").read_text())
    ssh = directory / "ssh"
    ssh.write_text(
        f"#!/bin/sh\nexec /usr/bin/ssh -F none -i {directory}/user_key -o BatchMode=yes"
        # The default key exchange is several times slower, which would flatter us.
        f' -o KexAlgorithms=curve25519-sha256 -o UserKnownHostsFile={directory}/known_hosts "$@"\n'
    )
    ssh.chmod(0o755)
    Path("/run/sshd").mkdir(exist_ok=True)
    for host in [network.head, *network.hosts]:
        pid_file = directory / f"sshd-{host.name}.pid"
        host.run("/usr/sbin/sshd", "-f", directory / "sshd_config", "-o", f"PidFile={pid_file}")
        # It goes into the background before it listens, and writes this file afterwards.
        wait_until(pid_file.exists, f"sshd listens on {host.name}")
    return ssh


def start_slurm(network, directory, cpus=8):
    """Returns the variables that Slurm's commands need."""
    key = directory / "munge.key"
    key.write_bytes(os.urandom(1024))
    key.chmod(0o600)
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": network.head.name,
        "SlurmUser": "root",
        "AuthInfo": f"socket={directory}/munge.socket",
        "StateSaveLocation": directory,
        "SlurmctldPidFile": f"{directory}/slurmctld.pid",
        "SlurmctldLogFile": f"{directory}/slurmctld.log",
        "SlurmdSpoolDir": f"{directory}/%n",
        "SlurmdPidFile": f"{directory}/%n/pid",
        "SlurmdLogFile": f"{directory}/%n/log",
        "TmpFS": f"{directory}/%n",  # Or the hosts would share the directory of a PMIx session.
        "SlurmdParameters": "config_overrides",
        "ProctrackType": "proctrack/pgid",
        "TaskPlugin": "task/none",
        "SelectType": "select/cons_tres",
        "ReturnToService": 2,
        "NodeName": f"h[1-{len(network.hosts)}] CPUs={cpus}",
        "PartitionName": "all Nodes=ALL Default=YES",
    }
    (directory / "slurm.conf").write_text(
        "".join(f"{name}={value}\n" for name, value in settings.items())
    )
    (directory / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    variables = {"SLURM_CONF": directory / "slurm.conf"}
    with_config = ["env", f"SLURM_CONF={directory}/slurm.conf"]

    files = [f"--{name}-file={directory}/munge.{name}" for name in ("key", "pid", "log", "seed")]
    network.head.run("munged", "--force", f"--socket={directory}/munge.socket", *files)
    network.head.run(*with_config, "slurmctld", "-c")
    for host in network.hosts:
        (directory / host.name).mkdir()
        host.run(*with_config, "slurmd", "-N", host.name)

    def idle_nodes():
        sinfo = network.head.command("sinfo", "--noheader", "--states=idle", "--format=%D")
        return subprocess.run(sinfo, env=clean_environment(**variables), capture_output=True).stdout

    wait_until(lambda: int(idle_nodes() or 0) == len(network.hosts), "Slurm's nodes are idle")
    return variables
