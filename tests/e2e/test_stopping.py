"""Nothing outlives a job, and nothing else is touched."""
import os
import signal
import subprocess

import pytest

from harness.cluster import finish
from harness.processes import PYTHON, is_alive, parent_of, read_pids, wait_until


def with_daemon(pids, then):
    """A rank that first leaves a double-forked child in a session of its own, deaf to TERM."""
    daemon = f"trap '' TERM; touch {pids}/\\$\\$; exec sleep 300"
    return ["sh", "-c", f'(setsid sh -c "{daemon}" &); {then}']


def stubborn(pids):
    return ["sh", "-c", f"trap 'echo term' TERM; touch {pids}/$$; while :; do sleep 0.01; done"]


def test_a_double_forked_child_ends_with_a_job_that_succeeds(either, pids):
    either.ok(
        "launch",
        "--grace",
        "100ms",
        *with_daemon(pids, f"until [ $(ls {pids}) ]; do sleep 0.01; done"),
    )
    assert not any(map(is_alive, read_pids(pids, 1)))


def test_nothing_outlives_a_killed_coordctl_without_a_cluster(local, pids):
    launch = local.start(
        "launch",
        "--ranks-per-node",
        2,
        *with_daemon(pids, f"touch {pids}/$$; sleep 300"),
        start_new_session=True,
    )
    started = read_pids(pids, 4)
    os.killpg(launch.pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, started)), "the job is gone", seconds=20)
    job = local.json("status", 1)
    assert job["state"] == "JOB_STATE_STOPPED" and "was killed" in job["cause"]["summary"]


@pytest.mark.parametrize("generations", [1, 2])
def test_nothing_outlives_a_killed_executor(cluster, pids, tmp, generations):
    launch = cluster.start(
        "launch", "--grace", "100ms", *with_daemon(pids, f"echo $$; touch {pids}/$$; sleep 300")
    )
    victim = int(launch.stdout.readline().split()[1])
    started = read_pids(pids, 2)
    for _ in range(generations):
        victim = parent_of(victim)
    os.kill(victim, signal.SIGKILL)
    result = finish(launch)
    assert result.code == 125 and "node n1: its executor" in result.cause
    assert not any(map(is_alive, started))


def test_ctrl_c_stops_and_a_second_kills_and_a_lookalike_is_spared(either, pids, tmp):
    (tmp / "others").mkdir()
    bystander = subprocess.Popen(stubborn(tmp / "others"), stdout=subprocess.PIPE)
    neighbour = either.start("launch", *stubborn(tmp / "others"))
    read_pids(tmp / "others", 2)
    try:
        launch = either.start("launch", "--grace", "1h", *stubborn(pids))
        [rank] = read_pids(pids, 1)
        launch.send_signal(signal.SIGINT)
        assert launch.stdout.readline() == b"[0] term\n" and is_alive(rank)
        launch.send_signal(signal.SIGINT)
        result = finish(launch)
        assert result.code == 130 and not is_alive(rank) and result.out == ""
        assert neighbour.poll() is None and either.ok("logs", 1).out == ""
        assert bystander.poll() is None
    finally:
        bystander.kill()
    assert bystander.communicate()[0] == b""


def test_ctrl_c_works_while_the_reader_is_stuck(either, pids):
    launch = either.start("launch", "sh", "-c", f"seq 3000000; touch {pids}/$$; exec sleep 300")
    [rank] = read_pids(pids, 1)
    launch.send_signal(signal.SIGINT)
    either.await_state(1, "STOPPED")
    assert not is_alive(rank)
    launch.send_signal(signal.SIGINT)
    assert launch.wait(60) == 130


def test_the_grace_period_lets_a_checkpoint_finish(either, pids):
    script = f"""trap 'until [ -e go ]; do sleep 0.01; done; echo saved; exit' TERM
        (touch {pids}/$$; exec sleep 300) & wait"""
    launch = either.start("launch", "--grace", "1h", "sh", "-c", script)
    read_pids(pids, 1)
    stop = either.start("stop", 1)
    either.await_state(1, "STOPPING")
    (either.directory / "go").touch()
    assert finish(stop).out == "job 1 stopped\n"
    result = finish(launch)
    assert (result.code, result.out) == (143, "[0] saved\n") and "stopped by" in result.cause


def test_kill_follows_the_grace_period(either, pids):
    either.start("launch", "--grace", "200ms", *stubborn(pids))
    [rank] = read_pids(pids, 1)
    either.ok("stop", 1)
    assert not is_alive(rank)
    assert either.json("status", 1)["tasks"][0]["ranks"][0]["signal"] == signal.SIGKILL


def test_a_suspended_rank_is_stopped_without_waiting_for_the_grace(either, pids):
    either.start("launch", "--grace", "1h", "sh", "-c", f"touch {pids}/$$; exec sleep 300")
    os.kill(read_pids(pids, 1)[0], signal.SIGSTOP)
    assert either.ok("stop", 1).out == "job 1 stopped\n"


def test_stopping_a_job_that_has_ended_says_so(local):
    local.run("launch", "false")
    assert local.ok("stop", 1).out == "job 1 had already failed\n"


def test_another_terminal_can_follow_a_job_without_a_cluster(local):
    launch = local.start(
        "launch", "sh", "-c", "echo one; until [ -e go ]; do sleep 0.01; done; echo two; exit 3"
    )
    launch.stdout.readline()
    logs, waiter = local.start("logs", "-f", 1), local.start("wait", 1)
    assert logs.stdout.readline() == b"[0] one\n"
    (local.directory / "go").touch()
    assert finish(logs).out == "[0] two\n"
    assert finish(waiter).code == 3


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGKILL])
def test_losing_the_terminal_leaves_a_clusters_job_running(cluster, how):
    launch = cluster.start(
        "launch", "sh", "-c", "echo one; until [ -e go ]; do sleep 0.01; done; echo two"
    )
    launch.stdout.readline()
    launch.send_signal(how)
    launch.wait(60)
    logs = cluster.start("logs", "-f", 1)
    assert logs.stdout.readline() == b"[0] one\n"
    (cluster.directory / "go").touch()
    assert finish(logs).out == "[0] two\n"
    cluster.ok("wait", 1)


@pytest.mark.parametrize("other_rank", ["time.sleep(300)", "sys.exit(3)"])
def test_a_rank_that_logs_handled_tracebacks_still_gets_its_term(local, other_rank):
    script = f"""if True:
        import os, signal, sys, time
        if os.environ["RANK"] == "1":
            while not os.path.exists("ready"): time.sleep(0.01)
            {other_rank}
        signal.signal(signal.SIGTERM, lambda *_: (print("saved"), os._exit(0)))
        while True:
            print("Traceback (most recent call last):\\nValueError: skipped", file=sys.stderr)
            open("ready", "w")
            time.sleep(0.5)"""
    launch = local.start("launch", "--ranks-per-node", 2, "--grace", "2s", PYTHON, "-c", script)
    wait_until((local.directory / "ready").exists, "it has logged one")
    if "sleep" in other_rank:
        local.ok("stop", 1)
    result = finish(launch)
    assert result.out == "[0] saved\n" and result.code == (143 if "sleep" in other_rank else 3)


def launch_with_a_spared_rank(client, others, last_steps):
    """Rank 2 fails just after rank 1 has begun a traceback."""
    script = f"""case $RANK in
        0) trap '' TERM; {others}; touch ready0; exec sleep 300;;
        1) until [ -e ready0 ]; do sleep 0.01; done
           trap 'touch termed' TERM; echo 'Traceback (most recent call last):' >&2; touch ready1
           {last_steps};;
        2) until [ -e ready1 ]; do sleep 0.01; done; exit 3;;
        esac"""
    return client.start("launch", "--ranks-per-node", 3, "--grace", "100ms", "sh", "-c", script)


def test_kill_comes_though_a_spared_rank_ends_after_the_grace_period(local, pids):
    others = f"touch {pids}/$$; (setsid sleep 300 & echo $! > daemon)"
    last_steps = f"while [ -e /proc/$(ls {pids}) ]; do sleep 0.01; done; exit 7"
    result = finish(launch_with_a_spared_rank(local, others, last_steps), seconds=60)
    assert result.code == 7 and not (local.directory / "termed").exists()
    assert not is_alive(int((local.directory / "daemon").read_text()))


def test_a_spared_rank_that_does_not_end_is_killed_last(local):
    finish(launch_with_a_spared_rank(local, ":", "while :; do sleep 0.01; done"))
    other, spared, _ = local.json("status", 1)["tasks"][0]["ranks"]
    assert other["signal"] == spared["signal"] == signal.SIGKILL
    assert int(other["ended_ns"]) < int(spared["stopped_ns"])


def test_background_work_that_is_cut_short_is_pointed_out(local):
    script = "sleep 300 & until grep -qx sleep /proc/$!/comm; do sleep 0.01; done"
    assert "left running was stopped (sleep)" in local.ok("launch", "sh", "-c", script).err


def test_a_suspended_launch_does_not_hang_other_commands(local, pids):
    launch = local.start("launch", "sh", "-c", f"touch {pids}/$$; exec sleep 300")
    read_pids(pids, 1)
    local.await_state(1, "RUNNING")  # Until that is stored, it may hold the history's lock.
    launch.send_signal(signal.SIGSTOP)
    result = local.run("status", 1)
    assert result.code == 2 and "is it suspended?" in result.err
    launch.send_signal(signal.SIGTERM)
    launch.send_signal(signal.SIGCONT)
    assert finish(launch).code == 128 + signal.SIGTERM


def test_an_agent_that_is_stopping_its_jobs_leaves_an_unfetched_one_to_the_next(
    empty_cluster, pids, tmp
):
    cluster = empty_cluster.add("n1", "--stop-jobs-on-exit")
    agent, coordd = cluster.agents["n1"], cluster.coordd.process
    (tmp / "code").mkdir()
    (tmp / "code/file").write_text("Fetching this holds up the start.")
    script = f"""trap 'touch termed' TERM; echo up; touch {pids}/$$
        until [ -e go ]; do sleep 0.01; done"""
    agent.process.send_signal(signal.SIGSTOP)
    unfetched = cluster.detach("--upload", tmp / "code", "true")
    lingering = cluster.detach("--grace", "1h", "sh", "-c", script)
    cluster.await_state(lingering, "STARTING")
    coordd.send_signal(signal.SIGSTOP)
    agent.process.send_signal(signal.SIGCONT)
    read_pids(pids, 1)  # So the agent has the earlier order too.
    agent.process.terminate()
    wait_until((tmp / "termed").exists, "the agent is leaving")
    coordd.send_signal(signal.SIGCONT)
    wait_until(lambda: cluster.ok("logs", lingering).out, "the two are talking again")
    (tmp / "go").touch()
    assert agent.await_exit() == 0 and f"starting run {unfetched}-" not in agent.log
    agent.start()
    cluster.ok("wait", unfetched)
