"""What `cmake --install` leaves: programs, units, man pages and completions."""
import os
import re
import select
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.cluster import Daemon
from harness.hosts import Loopback
from harness.processes import BUILD, PATH, clean_environment, wait_until


def output(*words, **options):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix():
    path = Path(tempfile.mkdtemp(prefix="coord-installed-"))
    path.chmod(0o755)
    output("cmake", "--install", BUILD, "--prefix", path)
    yield path
    shutil.rmtree(path)


def test_the_programs_run_a_job_from_where_they_are_installed(prefix, tmp):
    words = ["launch", "--cards", "none", "sh", "-c", "readlink /proc/$PPID/exe"]
    said = output(prefix / "bin/coordctl", *words, cwd=tmp, env=clean_environment(HOME=tmp))
    assert said == f"[0] {prefix}/bin/coord-executor\n"


def test_every_command_and_flag_is_in_a_man_page(prefix):
    overview = output(prefix / "bin/coordctl", "--help").split("Commands:\n")[1]
    commands = [["coordctl", *name.split()] for name in re.findall(r"^  (.+?)  ", overview, re.M)]
    assert ["coordctl", "ranktable", "generate"] in commands
    for program, *words in [["coordd"], ["coord-agent"], ["coordctl"], *commands]:
        page = prefix / "share/man/man1" / ("-".join([program, *words]) + ".1")
        text = re.sub(".\b", "", output("mandoc", "-T", "ascii", "-O", "width=200", page))
        usage = output(prefix / "bin" / program, *words, "--help")
        flags = set(re.findall(r"(?<![\w-])--[\w-]+", usage)) - {"--help", "--version"}
        assert flags <= set(re.findall(r"--[\w-]+", text)), page
    lint = subprocess.run(
        ["mandoc", "-T", "lint", "-W", "warning", *prefix.glob("share/man/man1/*")],
        capture_output=True,
        text=True,
    )
    assert [line for line in lint.stdout.splitlines() if "missing date" not in line] == []


COMPLETIONS = {
    "laun\t": "launch",
    "help ranktable gen\t": "help ranktable generate",
    "--config nodes launch --ranks-per\t": "--config nodes launch --ranks-per-node",
    "launch --hosts a:4 --dry\t": "launch --hosts a:4 --dry-run",
    "launch --name 'a b' --cards no\t": "launch --name a b --cards none",
    "nodes -o j\t": "nodes -o json",
    "nodes --output=j\t": "nodes --output=json",
    "launch -f job\t": "launch -f job.yaml",
    "launch --file=job\t": "launch --file=job.yaml",
    "launch --upload sourc\t": "launch --upload sources/",
    "launch -- coord-ag\t": "launch -- coord-agent",
    "launch python3 job\t": "launch python3 job.yaml",
    "launch true --dry\t": "launch true --dry",
    "topo --npu-smi a job\t": "topo --npu-smi a job.yaml",
    "ranktable validate job\t": "ranktable validate job.yaml",
    "status job\t": "status job",
    "torchrun --nnod\t": "torchrun --nnodes",
    "completion z\t": "completion zsh",
}
ZSH = "bindkey -e; autoload compinit; "
SHELLS = {
    "bash": ("bash --norc", "source <(coordctl completion bash)"),
    "bash, installed": ("bash --norc", "source /usr/share/bash-completion/bash_completion"),
    "zsh": ("zsh -f", ZSH + "compinit -uD; source <(coordctl completion zsh)"),
    "zsh, installed": (
        "zsh -f",
        ZSH + "fpath+=$XDG_DATA_DIRS/zsh/site-functions; compinit -uD",
    ),
    "fish": ("fish", "set fish_complete_path; coordctl completion fish | source"),
    "fish, installed": ("fish", "true"),
}


@pytest.mark.parametrize("name", SHELLS)
def test_tab_completes_at_a_terminal(prefix, tmp, name):
    shell, set_up = SHELLS[name]
    (tmp / "job.yaml").touch()
    (tmp / "sourcery").touch()
    (tmp / "sources").mkdir()
    # Without this folder, fish reads every man page in the background.
    (tmp / ".local/share/fish/generated_completions").mkdir(parents=True)
    terminal, its_end = os.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", *shell.split()],
        cwd=tmp,
        env=clean_environment(
            PATH=f"{prefix}/bin:{PATH}", HOME=tmp, TERM="xterm", XDG_DATA_DIRS=prefix / "share"
        ),
        stdin=its_end,
        stdout=its_end,
        stderr=its_end,
    )

    def enter(keys):
        """Types a line, and returns what it prints."""
        printed = tmp / "printed"
        printed.write_text("")
        os.write(terminal, f"{keys} >printed\n".encode())

        def has_printed():
            while select.select([terminal], [], [], 0)[0]:
                os.read(terminal, 65536)
            return printed.read_text()

        return wait_until(has_printed, f"{shell} has run {keys!r}").strip()

    try:
        enter(set_up + "; echo ready")
        # Ctrl-A and Ctrl-E go to the start and the end of the line.
        completed = {keys: enter(f"coordctl {keys}\x01echo \x05") for keys in COMPLETIONS}
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(its_end)
    assert {keys: line.rstrip("/") for keys, line in completed.items()} == {
        keys: "coordctl " + line.rstrip("/") for keys, line in COMPLETIONS.items()
    }


@pytest.mark.parametrize("abstract", [False, True])
def test_the_daemons_tell_systemd_when_they_are_ready(tmp, abstract):
    path = f"{tmp}/notify"
    env = {"NOTIFY_SOCKET": "@" * abstract + path}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" * abstract + path)
        systemd.settimeout(60)
        daemons = [Daemon("coordd", tmp / "d", ["--listen", "127.0.0.1:0"], Loopback(), env)]
        try:
            assert systemd.recv(100) == b"READY=1"
            address = re.search(r"listening on (\S+)", daemons[0].log).group(1)
            joining = ["--join", address, "--token-file", tmp / "d/join-token"]
            daemons.append(Daemon("coord-agent", tmp / "a", joining, Loopback(), env))
            assert systemd.recv(100) == b"READY=1"
            assert (tmp / "a/node.yaml").exists()
        finally:
            for daemon in reversed(daemons):
                daemon.close()
