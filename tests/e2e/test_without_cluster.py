"""Agents that coordctl starts for one job, through a real sshd or a real Slurm."""
import base64
import os
import re
import shlex
import signal
from pathlib import Path

import pytest

from harness.cards import Cards
from harness.cluster import finish
from harness.files import contents, find
from harness.processes import BIN, is_alive, parent_of, read_pids, wait_until

CPU = ["--cards", "none"]
WHERE = ["sh", "-c", "echo $(hostname) $(id -un) $WORLD_SIZE $MASTER_ADDR"]


def start_sleepers(hosts, pids, *flags, on_term="exit"):
    """Returns coordctl and its two ranks, each of which has a child that tries to get away."""
    for old in pids.iterdir():
        old.unlink()
    script = f"trap '{on_term}' TERM; setsid sleep 600 & touch {pids}/$$; wait"
    launcher = hosts.start("launch", *hosts.via, *flags, "sh", "-c", script)
    return launcher, read_pids(pids, 2)


def ancestor(pid, generations):
    return ancestor(parent_of(pid), generations - 1) if generations else pid


def test_slots_in_a_host_file_become_ranks(over_ssh, tmp):
    (tmp / "hosts").write_text("h3 slots=2\r\nh1 slots=4\r\nh2 slots=4\r\n")
    result = over_ssh.ok("launch", *over_ssh.way, "--hostfile", "hosts", "-n", 3, *CPU, *WHERE)
    rest = f"root 3 {over_ssh.network.hosts[2].address}"
    assert result.by_rank() == {0: [f"h3 {rest}"], 1: [f"h3 {rest}"], 2: [f"h1 {rest}"]}
    assert over_ssh.files() == []


def test_nothing_is_left_however_the_job_ends(bare_hosts, pids):
    hosts = bare_hosts
    failed = hosts.run("launch", *hosts.via, *CPU, "sh", "-c", "[ $RANK = 0 ] && sleep 600; exit 7")
    assert failed.code == 7 and "rank 1 on h2" in failed.cause
    hosts.await_clean()

    for number in (signal.SIGINT, signal.SIGKILL):
        launcher, _ = start_sleepers(hosts, pids, *CPU)
        launcher.send_signal(number)
        assert finish(launcher).code == (130 if number == signal.SIGINT else -9)
        hosts.await_clean()

    # Above a rank are its executor's two processes, and then its agent's two.
    for generations in (3, 4):
        launcher, ranks = start_sleepers(hosts, pids, *CPU)
        os.kill(ancestor(ranks[0], generations), signal.SIGKILL)
        result = finish(launcher)
        assert result.code == 125 and re.search("node h[12]: its agent has gone", result.cause)
        hosts.await_clean()

    launcher, _ = start_sleepers(hosts, pids, *CPU)
    jobs = hosts.json("jobs")["jobs"]
    assert ["exit_code" in job for job in jobs] == [True] * 5 + [False]
    hosts.ok("stop", jobs[-1]["id"])
    assert finish(launcher).code == 143
    hosts.await_clean()


def test_a_broken_ssh_connection_ends_the_job(over_ssh, pids):
    launcher, _ = start_sleepers(over_ssh, pids, *CPU)
    commands = contents(Path(f"/proc/{pid}/cmdline") for pid in over_ssh.strays())
    ssh = next(int(path.parent.name) for path, words in commands.items() if b"\0h2\0" in words)
    os.kill(ssh, signal.SIGKILL)
    result = finish(launcher)
    assert result.code == 125 and "node h2" in result.cause
    over_ssh.await_clean()


def test_credentials_are_in_no_process_list_environment_or_file(bare_hosts, pids, tmp):
    copy = tmp / "input"
    spy = bare_hosts.wrap_agent(f'exec "$AGENT" "$@" < <(exec tee {copy}.$(hostname))')
    launcher, _ = start_sleepers(bare_hosts, pids, *CPU, *spy)
    wait_until(lambda: copy.with_suffix(".h1").read_bytes().endswith(b"\n"), "the copy is whole")
    line = copy.with_suffix(".h1").read_bytes()
    decoded = base64.b64decode(line)
    key = re.search(rb"PRIVATE KEY-----\n\S+\n(\S+)", decoded)
    secrets = [line[-60:-4], key.group(1) if key else re.search(rb"[0-9a-f]{48}$", decoded).group()]

    places = [
        Path(f"/proc/{p}/{name}") for p in bare_hosts.strays() for name in ("cmdline", "environ")
    ]
    places += [*bare_hosts.files(), *find(tmp)]
    seen = contents(place for place in places if place.stem != copy.name).values()
    assert sum(b"--tethered" in content for content in seen) >= 4
    assert not [secret for secret in secrets for content in seen if secret in content]
    launcher.terminate()
    assert finish(launcher).code == 143


def test_each_host_that_fails_is_named_with_its_cause(over_ssh):
    with over_ssh.config.open("a") as config:
        config.write("Host h2\n  PubkeyAuthentication no\nHost h3\n  Port 23\n")
    over_ssh.network.hosts[3].run("mount", "-t", "tmpfs", "none", BIN)
    for host, causes in {
        "h2": ["Permission denied", "without a password"],
        "h3": ["Connection refused"],
        "h4": ["coord-agent: not found", "--agent-dir"],
    }.items():
        result = over_ssh.run("launch", *over_ssh.way, "--hosts", f"h1,{host}", "true")
        assert result.code == 125 and f"through ssh on {host}\n" in result.cause
        assert all(cause in result.cause for cause in causes), result
        over_ssh.await_clean()

    over_ssh.network.set_plugged_in(over_ssh.network.hosts[0], False)
    result = over_ssh.run("launch", *over_ssh.way, "--hosts", "h1", "--start-timeout", 1, "true")
    assert result.code == 125 and re.search("h1: .*(no answer|timed out)", result.cause)
    over_ssh.await_clean()


def test_ctrl_c_while_ssh_is_dialling_leaves_nothing(over_ssh):
    with over_ssh.config.open("a") as config:
        config.write("Host h2\n  ProxyCommand sh -c 'sleep 600'\n")
    launcher = over_ssh.start("launch", *over_ssh.via, "--start-timeout", 600, "true")
    wait_until(over_ssh.files, "h1 has its agent")
    launcher.send_signal(signal.SIGINT)
    assert finish(launcher).code == -signal.SIGINT
    over_ssh.await_clean()


def test_agents_find_their_way_back_past_a_jump_host(over_ssh):
    gateway = f"{over_ssh.way[1]} -W %h:%p h4"
    with over_ssh.config.open("a") as config:
        config.write(f"Host h1 h2\n  ProxyCommand {gateway}\n")
    result = over_ssh.ok("launch", *over_ssh.via, *CPU, *WHERE)
    assert result.by_rank()[1] == [f"h2 root 2 {over_ssh.network.hosts[0].address}"]
    over_ssh.await_clean()


def test_two_launches_are_not_given_the_same_card(over_ssh, pids, tmp):
    cards = Cards(tmp / "cards", "nvidia", "cards=2")
    variables = shlex.join(f"{name}={value}" for name, value in cards.env.items())
    flags = [*over_ssh.wrap_agent(f'exec env {variables} "$AGENT" "$@"'), "--ranks-per-node"]
    first, _ = start_sleepers(over_ssh, pids, *flags, 1)

    # With a history of its own, as another user or another login node has.
    other = {"COORD_STATE_DIR": str(tmp / "other")}
    plan = over_ssh.json("launch", "--dry-run", *over_ssh.via, *flags, 1, "true", env=other)
    taken = over_ssh.json("status", 1)["plan"]["nodes"][0]["ranks"][0]["cards"]
    assert sorted(taken + plan["job"]["plan"]["nodes"][0]["ranks"][0]["cards"]) == [0, 1]
    both = over_ssh.run("launch", *over_ssh.via, *flags, 2, "true", env=other)
    assert both.code == 125 and "another launch holds it" in both.cause

    patient = over_ssh.start("launch", "--wait", *over_ssh.via, *flags, 2, "true", env=other)
    assert b"waiting for room" in patient.stderr.readline()
    first.kill()
    assert finish(patient).code == 0
    over_ssh.await_clean()


def test_an_allocation_gives_the_hosts_and_runs_one_job(in_slurm, pids, tmp):
    result = in_slurm.ok("mpirun", *CPU, "sh", "-c", "echo $RANK $(hostname) $SLURM_JOB_ID")
    job = in_slurm.env["SLURM_JOB_ID"]
    assert sorted(result.out.splitlines()) == [f"{r} h{1 + r // 2} {job}" for r in range(4)]
    assert in_slurm.ok("launch", "--exclude", "h1", *CPU, "hostname").out == "[0] h2\n"
    assert in_slurm.ok("launch", "--local", *CPU, "hostname").out == "[0] h0\n"
    assert (
        "h3 is not in this Slurm allocation" in in_slurm.run("launch", "--hosts", "h3", "true").err
    )

    copies = in_slurm.slurm("srun", BIN / "coordctl", "launch", "touch", tmp / "ran")
    assert copies.returncode == 125 and "leave out srun" in copies.stderr
    assert not (tmp / "ran").exists()

    # What Slurm does at a time limit.
    launcher, ranks = start_sleepers(in_slurm, pids, *CPU, on_term=f"touch {tmp}/saved$RANK; exit")
    in_slurm.slurm("scancel", "--signal=TERM", job)
    assert finish(launcher).code != 0 and len(list(tmp.glob("saved*"))) == 2
    wait_until(lambda: not any(map(is_alive, ranks)), "the ranks have gone")
    in_slurm.await_clean()

    in_slurm.network.hosts[1].run("mount", "-t", "tmpfs", "none", BIN)
    # h1 is only slow, and gets no blame.
    slow = tmp / "slow-agent"
    slow.write_text("#!/bin/sh\nexec cat >/dev/null\n")
    slow.chmod(0o755)
    in_slurm.network.hosts[0].run("mount", "--bind", slow, BIN / "coord-agent")
    missing = in_slurm.run("launch", "true")
    assert missing.code == 125 and "through srun on h2\n" in missing.cause
    assert "coord-agent: not found" in missing.cause
    in_slurm.await_clean()


def test_a_task_that_srun_cannot_launch_fails_the_launch_at_once(local, tmp):
    srun = tmp / "srun"
    srun.write_text(
        "#!/bin/sh\necho 'srun: error: task 1 launch failed: no room' >&2\nexec cat >/dev/null\n"
    )
    srun.chmod(0o755)
    allocation = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "h[1-2]", "PATH": f"{tmp}:/usr/bin"}
    options = ["--listen", "127.0.0.1:0", "--start-timeout", "1h"]
    result = local.run("launch", *options, "true", env=allocation)
    assert result.code == 125 and "task 1 launch failed: no room" in result.cause, result


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--hosts", "a", "--detach"], "--detach needs a cluster"),
        (["--hosts=-oProxyCommand"], "'-oProxyCommand' is not a host"),
        (["--hosts", "a;b"], "not a node name"),
        ([], "--ssh needs --hosts"),
    ],
)
def test_refusals_come_before_any_ssh(local, tmp, flags, words):
    result = local.run("launch", "--ssh-command", f"touch {tmp}/ran --", *flags, "true")
    assert result.code == 125 and words in result.err and not (tmp / "ran").exists()


def test_translations_run_on_this_host(local):
    words = ["printf", "%s|", "--rank=${local_rank}", "$(id) 'a'", "${local_rank}${local_rank}"]
    result = local.ok("torchrun", "--nproc_per_node=2", "--no-python", *CPU, *words)
    assert result.by_rank() == {r: [f"--rank={r}|$(id) 'a'|{r}{r}|"] for r in (0, 1)}
    result = local.ok("mpirun", "-np", 2, "-H", "localhost:4", "-x", "A=1", *CPU, "printenv", "A")
    assert result.out == "1\n1\n"
    assert "add --ssh" in local.run("mpirun", "-H", "a,b", "true").cause
    refused = local.run("torchrun", "--log-dir", "logs", "train.py")
    assert refused.code == 125 and "--log-dir logs: it is not supported" in refused.cause
