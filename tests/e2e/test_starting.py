"""The spare executor, and how an executor starts its ranks."""
import fcntl
import os
import shutil
import signal

import pytest

from harness.cluster import finish
from harness.hosts import After, Loopback
from harness.processes import BIN, children_of, is_alive, read_pids, status_field, wait_until


def await_spare(agent):
    """Both of its processes."""

    def spare():
        for child in children_of(agent.process.pid):
            if is_alive(child) and status_field(child, "Name") == "coord-executor":
                return children_of(child) and [child, *children_of(child)]

    return wait_until(spare, "the agent has a spare executor")


def executor_of_a_job(cluster):
    return int(cluster.ok("launch", "--no-prefix", "sh", "-c", "echo $PPID").out)


def test_a_job_takes_the_spare_executor_and_another_follows(empty_cluster):
    agent = empty_cluster.add("n1").agents["n1"]
    for _ in range(2):
        parent, worker = await_spare(agent)
        assert executor_of_a_job(empty_cluster) == worker
        wait_until(lambda: not is_alive(parent), "the executor has left")


@pytest.mark.parametrize("which", [0, 1])
def test_a_spare_that_was_killed_fails_no_job(empty_cluster, which):
    agent = empty_cluster.add("n1").agents["n1"]
    spare = await_spare(agent)
    os.kill(spare[which], signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, spare)), "both of its processes have gone")
    assert executor_of_a_job(empty_cluster) not in spare


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_spare_ends_with_its_agent(empty_cluster, how):
    agent = empty_cluster.add("n1").agents["n1"]
    spare = await_spare(agent)
    agent.process.send_signal(how)
    agent.await_exit()
    wait_until(lambda: not any(map(is_alive, spare)), "the spare has gone")
    assert how == signal.SIGKILL or not os.listdir(agent.state / "tasks")


def test_a_spare_from_before_an_upgrade_is_not_used(empty_cluster, tmp):
    class WithCopies(Loopback):
        def command(self, program, *words, cwd=None):
            return super().command(tmp / program.name, *words, cwd=cwd)

    for program in "coord-agent", "coord-discover", "coord-executor":
        shutil.copy(BIN / program, tmp)
    spare = await_spare(empty_cluster.add("n1", host=WithCopies()).agents["n1"])
    os.replace(shutil.copy(BIN / "coord-executor", tmp / "new"), tmp / "coord-executor")
    assert executor_of_a_job(empty_cluster) not in spare
    assert not any(map(is_alive, spare))


def test_a_launch_that_is_refused_leaves_no_executor(local, tmp):
    assert local.run("launch", "--nodes", 2, "true").code == 125
    assert not list(tmp.glob("home/**/tasks/*"))


def test_each_of_many_ranks_has_its_own_session_streams_and_port(either):
    script = """read -r pid _ _ _ _ session _ </proc/$$/stat
        cd /proc/$$/fd && echo $RANK $((pid - session)) *"""
    many = ["--nodes", 1, "--ranks-per-node", 300, "--framework", "tensorflow"]
    # The fourth descriptor is the shell's, for reading the directory.
    assert either.ok("launch", *many, "sh", "-c", script).by_rank() == {
        rank: [f"{rank} 0 0 1 2 3"] for rank in range(300)
    }


@pytest.mark.root
def test_ranks_beyond_the_users_process_limit_fail_the_job_and_say_why(empty_cluster):
    empty_cluster.add("n1", host=After("prlimit --pid $$ --nproc=8"))
    user = empty_cluster.user("games")
    result = user.run("launch", "--chdir", "/", "--ranks-per-node", 16, "sleep", 300)
    assert result.code == 125, result
    assert "cannot start all of the node's ranks: Resource temporarily unavailable" in result.cause


def test_a_job_that_is_stuck_starting_its_first_rank_can_be_stopped(cluster, tmp):
    program = tmp / "leased"
    program.write_text("#!/bin/sh\n")
    program.chmod(0o755)
    with program.open() as lease:
        # Until it is given up, this holds up an exec, as a hung file server does.
        fcntl.fcntl(lease, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(lease, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        job = cluster.detach("--ranks-per-node", 4, "--grace", "1h", program)
        wait_until(lambda: fcntl.fcntl(lease, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "it is opened")
        cluster.ok("stop", job)
    status = cluster.json("status", job)
    assert (status["state"], status["exit_code"]) == ("JOB_STATE_STOPPED", 143)
    ranks = status["tasks"][0]["ranks"]
    # The first rank's death may let the next begin before their starter, the last, has its TERM.
    assert len(ranks) == 4 and ranks[0]["pid"] and ranks[-1]["pid"]
    assert all(rank["signal"] == (signal.SIGTERM if rank["pid"] else 0) for rank in ranks)
    assert not any(is_alive(rank["pid"]) for rank in ranks)


def test_a_job_that_is_stopped_before_it_starts_gives_up_its_ports(empty_cluster, tmp):
    cluster = empty_cluster.add("n1")
    agent = cluster.agents["n1"].process
    (tmp / "code").mkdir()
    (tmp / "code/file").write_text("Fetching this holds up the start.")
    with_every_port = ["--ranks-per-node", 14, "--framework", "tensorflow"]
    agent.send_signal(signal.SIGSTOP)
    job = cluster.detach(*with_every_port, "--upload", tmp / "code", "true")
    stop = cluster.start("stop", job)
    cluster.await_state(job, "STOPPING")
    agent.send_signal(signal.SIGCONT)
    assert finish(stop).code == 0
    assert finish(cluster.start("launch", *with_every_port, "true"), seconds=20).code == 0


def test_launches_that_each_need_every_port_all_start(empty_cluster, pids):
    cluster = empty_cluster.add("n1")
    with_every_port = ["--detach", "--ranks-per-node", 14, "--framework", "tensorflow"]
    script = f"touch {pids}/$$; exec sleep 300"
    launches = [cluster.start("launch", *with_every_port, "sh", "-c", script) for _ in range(4)]
    assert [finish(launch).code for launch in launches] == [0] * 4
    read_pids(pids, 4 * 14)
