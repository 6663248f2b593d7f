"""Restarts, blame, preflight checks, stalls and notifications."""
import re
import shutil
import signal
from contextlib import suppress

import pytest

from harness.cards import Cards
from harness.cluster import Cluster, finish
from harness.faults import Clock, cut_power
from harness.files import find
from harness.processes import PYTHON, ROOT, is_alive, name_of, wait_until
from harness.rank_tables import save_table

FAIL_TWICE = 'echo "try $COORD_ATTEMPT of $TORCHELASTIC_MAX_RESTARTS"; [ $COORD_ATTEMPT = 2 ]'
FAIL_AT_GO = ["sh", "-c", "until [ -e go ]; do sleep 0.02; done; [ $COORD_ATTEMPT = 1 ]"]
# A preflight of three or more compares their speeds, which would otherwise be this machine's noise.
STEADY = "call_ms=50"

# examples/train.py, whose first attempt hangs once it has saved step 20.
TRAIN_AND_HANG = f"""
import os, runpy, sys, time, torch
step, steps = torch.optim.SGD.step, []
def slow_step(*arguments):
    steps.append(1)
    while len(steps) > 21 and os.environ["COORD_ATTEMPT"] == "0":
        open("halfway", "w").close()
        if os.path.exists("crash" + os.environ["RANK"]):
            raise RuntimeError("CUDA error: unspecified launch failure")
        time.sleep(0.05)
    return step(*arguments)
torch.optim.SGD.step = slow_step
sys.argv = ["train.py", "--steps", "40", "--checkpoint", "state.pt"]
runpy.run_path("{ROOT}/examples/train.py", run_name="__main__")
"""


def steps_of(result):
    return [int(step) for step in re.findall(r"step +(\d+)", result.out)]


def placed(cluster, job):
    nodes = cluster.json("status", job)["plan"]["nodes"]
    return {node["name"]: [card["index"] for card in node["cards"]] for node in nodes}


def probes_on(cards):
    """The processes that are testing them."""
    mark, probes = f"COORD_FAKE_CARDS={cards.env['COORD_FAKE_CARDS']}".encode(), []
    for process in find("/proc", "[0-9]*"):
        with suppress(OSError):
            is_probe = name_of(process.name) == "coord-probe"
            if is_probe and mark in (process / "environ").read_bytes().split(b"\0"):
                probes.append(process.name)
    return probes


@pytest.fixture
def cards(empty_cluster, tmp):
    """The four cards of the cluster's one node."""
    cards = Cards(tmp / "cards", "nvidia", "cards=4")
    empty_cluster.add("n1", env=cards.env)
    return cards


def test_a_job_that_loses_a_host_finishes_on_a_spare(network, tmp):
    with Cluster(tmp, "--node-timeout", "4s", host=network.head) as cluster:
        cluster.add_hosts(network.hosts[:3])
        flags = ["--nodes", 2, "--max-restarts", 1, "--grace", "2s"]
        launch = cluster.start("launch", *flags, PYTHON, "-c", TRAIN_AND_HANG)
        wait_until((tmp / "halfway").exists, "the first attempt is under way", 200)
        cut_power(cluster.agents["h2"])
        result = finish(launch, 200)
        assert result.code == 0 and steps_of(result) == [1, 20, 40], result
        assert re.search("The hardware is to blame:\n +h2 stopped answering", result.err)
        assert list(placed(cluster, 1)) == ["h1", "h3"]


def test_a_restart_keeps_super_pods_whole(empty_cluster, tmp):
    cluster = empty_cluster
    for host, name in enumerate(["a1", "a2", "a3", "b1", "b2"], 1):
        settings = f"family=A3 cards=2 host={host} super_pod={ord(name[0])}"
        cluster.add(name, env=Cards(tmp / f"{name}.cards", "ascend", settings).env)
    cluster.ok("drain", "a3")
    job = cluster.detach("--nodes", 4, "--max-restarts", 1, *FAIL_AT_GO)
    cluster.ok("undrain", "a3")
    cluster.ok("drain", "a1")
    (tmp / "go").touch()
    cluster.ok("wait", job)
    assert list(placed(cluster, job)) == ["a2", "a3", "b1", "b2"]


def test_a_job_that_loses_a_card_finishes_on_a_spare(empty_cluster, cards, tmp):
    flags = ["--ranks-per-node", 2, "--max-restarts", 1]
    launch = empty_cluster.start("launch", *flags, PYTHON, "-c", TRAIN_AND_HANG)
    wait_until((tmp / "halfway").exists, "the first attempt is under way", 200)
    assert placed(empty_cluster, 1) == {"n1": [0, 1]}
    cards.set("cards=4 lost=1")
    (tmp / "crash1").touch()
    result = finish(launch, 200)
    assert result.code == 0 and steps_of(result) == [1, 20, 40], result
    assert re.search("The hardware is to blame:\n +n1 card 1", result.err), result
    assert 1 not in placed(empty_cluster, 1)["n1"]
    assert "quarantined" in empty_cluster.run("health").out


def test_a_card_that_only_a_collective_shows_up_is_found_and_replaced(empty_cluster, cards):
    cards.set("cards=4 dead=1")
    on_card_1 = "case $CUDA_VISIBLE_DEVICES in *GPU-00000001*) exit 1;; esac"
    result = empty_cluster.ok(
        "launch", "--ranks-per-node", 3, "--max-restarts", 1, "sh", "-c", on_card_1
    )
    assert "The hardware is to blame" in result.err
    assert placed(empty_cluster, 1) == {"n1": [0, 2, 3]}
    assert "quarantined" in empty_cluster.run("health").out


def test_an_uneven_job_restarts_with_its_smaller_share_where_a_card_is_missing(empty_cluster, tmp):
    cluster = empty_cluster
    for host in 1, 2:
        cluster.add(
            f"n{host}", env=Cards(tmp / f"{host}.cards", "nvidia", f"cards=2 host={host}").env
        )
    job = cluster.detach("--ranks", 3, "--max-restarts", 1, *FAIL_AT_GO)
    assert placed(cluster, job) == {"n1": [0, 1], "n2": [0]}
    cluster.ok("drain", "n1", "--cards", 0)
    (tmp / "go").touch()
    cluster.await_state(job, "SUCCEEDED")
    assert placed(cluster, job) == {"n1": [1], "n2": [0, 1]}


def test_a_job_avoids_what_fails_only_between_hosts_but_does_not_quarantine_it(empty_cluster, tmp):
    cluster = empty_cluster
    for host in range(1, 6):
        settings = f"cards=1 host={host} dead={0 if host == 2 else ''} {STEADY}"
        cluster.add(f"n{host}", env=Cards(tmp / f"n{host}.cards", "nvidia", settings).env)
    cluster.ok("launch", "--nodes", 4, "--preflight", "true")
    assert list(placed(cluster, 1)) == ["n1", "n3", "n4", "n5"]
    assert "quarantined" not in cluster.run("health").out


def test_preflight_swaps_a_bad_card_or_refuses_to_start(empty_cluster, cards, tmp):
    cards.set(f"cards=4 wrong=1 {STEADY}")
    flags = ["launch", "--preflight", "--ranks-per-node", 3]
    assert "the preflight check moved the job" in empty_cluster.ok(*flags, "true").err
    assert placed(empty_cluster, 1) == {"n1": [0, 2, 3]}
    cards.set(f"cards=4 wrong=1,2 {STEADY}")
    result = empty_cluster.run(*flags, "touch", "ran")
    assert result.code == 125 and "there is no spare" in result.cause, result
    assert "The hardware is to blame" in result.cause and not (tmp / "ran").exists()


def test_a_restart_without_a_spare_takes_back_a_card_that_is_repaired(empty_cluster, cards, tmp):
    cluster = empty_cluster
    cards.set(f"cards=4 {STEADY}")
    job = cluster.detach("--preflight", "--max-restarts", 1, *FAIL_AT_GO)
    cluster.await_state(job, "RUNNING")
    cards.set("cards=4 wrong=1")
    (tmp / "go").touch()
    wait_until(lambda: "waiting for room" in cluster.ok("status", job).out, "it waits")
    cards.set(f"cards=4 {STEADY}")
    cluster.ok("undrain", "n1", "--cards", 1)
    cluster.await_state(job, "SUCCEEDED")


def test_a_pair_that_fails_without_a_culprit_is_left_for_spares(empty_cluster, cards):
    cards.set("cards=4 dead=1")
    on_card_1 = "case $CUDA_VISIBLE_DEVICES in *GPU-00000001*) exit 1;; esac"
    for job, flags in enumerate([["--max-restarts", 1], ["--preflight"]], 1):
        empty_cluster.ok("launch", "--ranks-per-node", 2, *flags, "sh", "-c", on_card_1)
        assert placed(empty_cluster, job) == {"n1": [2, 3]}
    cards.set("cards=4 dead=0-3")
    result = empty_cluster.run("launch", "--ranks-per-node", 2, "--preflight", "true")
    assert result.code == 125 and "did not pass the preflight check" in result.cause, result
    assert "quarantined" not in empty_cluster.ok("health").out


def test_a_preflight_outlasts_a_restart_of_the_coordinator(empty_cluster, cards):
    cluster, agent = empty_cluster, empty_cluster.agents["n1"].process
    agent.send_signal(signal.SIGSTOP)
    job = cluster.detach("--ranks-per-node", 1, "--preflight", "true")
    cluster.coordd.kill()
    cluster.coordd.start()
    cluster.await_nodes("n1", "DISCONNECTED")
    agent.send_signal(signal.SIGCONT)
    cluster.ok("wait", job)


def test_a_job_is_listed_once_while_its_cards_are_tested(empty_cluster, cards):
    cards.set("cards=4 stuck=0-3")
    job = empty_cluster.detach("--preflight", "true")
    tasks = empty_cluster.agents["n1"].state / "tasks"
    wait_until(lambda: len(find(tasks, "*/rank-1.*")) >= 2, "two pairs hang")
    assert empty_cluster.json("nodes")["nodes"][0]["jobs"] == [str(job)]


def test_a_preflight_heeds_an_xid_that_comes_while_it_runs(empty_cluster, tmp):
    cluster, log = empty_cluster, tmp / "kern"
    log.touch()
    cards = Cards(tmp / "cards", "nvidia", "cards=2 call_ms=500")
    cluster.add("n1", "--kernel-log", log, env=cards.env)
    agent = cluster.agents["n1"].process
    agent.send_signal(signal.SIGSTOP)  # Or the check could be over before the Xid is written.
    job = cluster.detach("--ranks-per-node", 1, "--preflight", "true")
    log.write_text("NVRM: Xid (PCI:0000:a0:00): 48, text\n")
    agent.send_signal(signal.SIGCONT)
    wait_until(lambda: "quarantined" in cluster.run("health").out, "the Xid is seen")
    cards.set("cards=2")
    cluster.ok("wait", job)
    assert placed(cluster, job) == {"n1": [1]}


def test_preflight_uses_the_jobs_libraries_if_the_agent_has_none(empty_cluster, tmp):
    cards = Cards(tmp / "cards", "nvidia", f"cards=4 wrong=1 {STEADY}")
    (tmp / "driver").mkdir()
    shutil.copy(cards.env["LD_LIBRARY_PATH"] / "libnvidia-ml.so.1", tmp / "driver")
    empty_cluster.add("n1", env={**cards.env, "LD_LIBRARY_PATH": tmp / "driver"})
    own = [word for name, value in cards.env.items() for word in ("-e", f"{name}={value}")]
    empty_cluster.ok("launch", "--preflight", "--ranks-per-node", 3, *own, "true")
    assert placed(empty_cluster, 1) == {"n1": [0, 2, 3]}
    assert "quarantined" not in empty_cluster.run("health").out


def test_preflight_finds_the_nccl_that_pip_installed_for_the_job(empty_cluster, tmp):
    cards = Cards(tmp / "cards", "nvidia", f"cards=4 wrong=1 {STEADY}")
    fakes, driver, venv = cards.env["LD_LIBRARY_PATH"], tmp / "driver", tmp / "venv"
    shutil.copytree(fakes, driver)
    (driver / "libnccl.so.2").write_text("hides any that this host has")
    env = {**cards.env, "LD_LIBRARY_PATH": driver}
    empty_cluster.add("n1", env=env)
    (venv / "bin").mkdir(parents=True)
    (venv / "bin/python3").symlink_to("/usr/bin/python3")
    env["PATH"] = f"{venv}/bin:/usr/bin:/bin"
    own = [word for name, value in env.items() for word in ("-e", f"{name}={value}")]
    launch = ["launch", "--preflight", "--ranks-per-node", 3, *own, "true"]
    assert "activate a Python environment that has it" in empty_cluster.run(*launch).err

    wheel = venv / "lib/python3.12/site-packages/nvidia/nccl/lib"
    wheel.mkdir(parents=True)
    shutil.copy(fakes / "libnccl.so.2", wheel)
    empty_cluster.ok(*launch)
    assert placed(empty_cluster, 2) == {"n1": [0, 2, 3]}


def test_a_card_that_is_drained_during_a_preflight_is_not_used(empty_cluster, cards):
    agent = empty_cluster.agents["n1"].process
    agent.send_signal(signal.SIGSTOP)
    job = empty_cluster.detach("--preflight", "--ranks-per-node", 1, "true")
    [card] = placed(empty_cluster, job)["n1"]
    empty_cluster.ok("drain", "n1", "--cards", card)
    agent.send_signal(signal.SIGCONT)
    empty_cluster.ok("wait", job)
    assert placed(empty_cluster, job)["n1"] != [card]


def test_attempts_follow_each_other_and_keep_their_output(either):
    result = either.ok("launch", "--cards", "none", "--max-restarts", 3, "sh", "-c", FAIL_TWICE)
    lines = [f"[0] try {attempt} of 3\n" for attempt in range(3)]
    assert result.out == either.ok("logs", 1).out == "".join(lines)
    assert result.err.count("The program is to blame") == 2
    assert either.ok("logs", "--attempt", 1, 1).out == lines[1]
    assert "has no attempt 3" in either.run("logs", "--attempt", 3, 1).err
    assert "after 2 of at most 3 restarts" in either.ok("status", 1).out


def test_the_last_words_of_each_attempt_outlive_the_host(cluster):
    script = "echo oops $COORD_ATTEMPT >&2; exit 3"
    assert cluster.run("launch", "--max-restarts", 1, "sh", "-c", script).code == 3
    cluster.agents["n1"].kill()
    cluster.coordd.kill()
    cluster.coordd.start()
    cluster.await_nodes("n2", "READY")
    status = cluster.ok("status", 1).out
    assert "oops 0" in status and "oops 1" in status


def test_what_cannot_help_is_not_restarted(cluster):
    assert cluster.run("launch", "--max-restarts", 5, "no-such-program").code == 127
    assert cluster.run("launch", "--max-restarts", 5, "--timeout", "1s", "sleep", 300).code == 124
    cluster.ok("stop", cluster.detach("--max-restarts", 5, "sleep", 300))
    assert [job["attempt"] for job in cluster.json("jobs")["jobs"]] == [0, 0, 0]


@pytest.mark.parametrize("check", ["--preflight", "--max-restarts=5"])
def test_a_timeout_ends_a_check_that_hangs(empty_cluster, cards, tmp, check):
    cards.set("cards=4 stuck=0-3")
    notify = ["--on-failure", "echo $COORD_ATTEMPT $COORD_EXIT_CODE $COORD_WILL_RESTART >> told"]
    result = empty_cluster.run("launch", check, "--timeout", "3s", *notify, "false")
    assert result.code == 124 and "its --timeout of 3s" in result.cause, result
    assert empty_cluster.state(1) == "TIMED_OUT" and (tmp / "told").read_text() == "0 124 0\n"
    wait_until(lambda: not probes_on(cards), "the tests are killed, before they give up", 30)
    assert "quarantined" not in empty_cluster.ok("health").out


@pytest.mark.parametrize("failing_attempt, code", [(0, 124), (1, 3)])
def test_a_timeout_during_a_check_keeps_the_cause_and_a_last_attempts_status(
    empty_cluster, cards, tmp, failing_attempt, code
):
    cluster, clock = empty_cluster, Clock(tmp / "clock")
    script = f"""
        [ $COORD_ATTEMPT = {failing_attempt} ] || exit 1
        touch waiting; until [ -e go ]; do sleep 0.02; done; echo oops >&2; exit 3"""
    flags = ["--ranks-per-node", 2, "--max-restarts", 1, "--timeout", "10m"]
    job = cluster.detach(*flags, "sh", "-c", script)
    wait_until((tmp / "waiting").exists, "the attempt is under way")
    cards.set("cards=4 stuck=0-3")
    (tmp / "go").touch()
    wait_until(lambda: probes_on(cards), "its cards are being tested")
    cluster.coordd.kill()
    clock.shift(600)
    cluster.coordd.env = clock.env
    cluster.coordd.start()
    cluster.await_nodes("n1", "READY")
    result = cluster.run("wait", job)
    assert result.code == code and "its --timeout of 10m" in result.err, result
    assert "exited with status 3" in result.cause and "oops" in result.cause, result
    wait_until(lambda: not probes_on(cards), "the tests are killed, before they give up", 30)


def test_a_timeout_during_the_on_failure_command_leads_to_no_restart(cluster, tmp):
    notify = ["--on-failure", "sleep 2; echo $COORD_ATTEMPT >> told"]
    result = cluster.run("launch", "--max-restarts", 1, "--timeout", "2s", *notify, "false")
    assert result.code == 124 and "restart 1" not in result.err, result
    assert (tmp / "told").read_text() == "0\n"


def test_a_restart_waits_for_room_across_a_restart_of_the_coordinator(cluster, tmp):
    script = "until [ -e go ]; do sleep 0.02; done; [ $COORD_ATTEMPT = 1 ]"
    jobs = [cluster.detach("--nodes", 2, "--max-restarts", 1, "sh", "-c", script) for _ in "ab"]
    cluster.ok("drain", "n2")
    (tmp / "go").touch()
    for job in jobs:
        wait_until(lambda: "n2: it is drained" in cluster.ok("status", job).out, "it waits")
    cluster.coordd.kill()
    cluster.coordd.start()
    cluster.await_nodes("n1 n2", "READY")
    cluster.ok("stop", jobs[0])
    cluster.ok("undrain", "n2")
    assert [cluster.run("wait", job).code for job in jobs] == [143, 0]


def test_a_restart_waits_for_the_nodes_that_its_rank_table_knows_by_address(tmp):
    with Cluster(tmp, "--node-timeout", "4s") as cluster:
        for host in 1, 2:
            cards = Cards(tmp / f"n{host}.cards", "ascend", f"cards=1 host={host}")
            cluster.add(f"n{host}", env=cards.env)
        save_table(tmp, ("10.0.0.2", 2, [0]))
        job = cluster.detach("--rank-table", "own.json", "--max-restarts", 1, *FAIL_AT_GO)
        cluster.ok("drain", "n2")
        (tmp / "go").touch()
        cluster.await_state(job, "RESTARTING")
        cluster.coordd.kill()
        cluster.agents["n2"].kill()
        cluster.coordd.start()
        cluster.await_nodes("n2", "LOST")
        cluster.ok("undrain", "n2")
        cluster.agents["n2"].start()
        cluster.ok("wait", job)


@pytest.mark.parametrize("state", ["CHECKING", "DIAGNOSING"])
def test_a_restart_of_the_coordinator_is_no_fault_of_the_hardware(empty_cluster, cards, state):
    cluster = empty_cluster
    cards.set("cards=4 stuck=1")
    flags = ["--preflight"] if state == "CHECKING" else ["--max-restarts", 1]
    script = "true" if state == "CHECKING" else "[ $COORD_ATTEMPT = 1 ]"
    job = cluster.detach("--ranks-per-node", 2, *flags, "sh", "-c", script)
    cluster.await_state(job, state)
    cluster.coordd.kill()
    cards.set("cards=4")
    cluster.coordd.start()
    cluster.await_nodes("n1", "READY")
    cluster.ok("wait", job)
    assert "hardware is to blame" not in cluster.ok("status", job).out


def test_a_check_waits_for_a_node_only_until_it_is_lost(tmp):
    cards = Cards(tmp / "cards", "nvidia", "cards=2 stuck=1")
    with Cluster(tmp, "--node-timeout", "4s") as cluster:
        job = cluster.add("n1", env=cards.env).detach("--preflight", "true")
        cluster.coordd.kill()
        cluster.agents["n1"].kill()
        cluster.coordd.start()
        cluster.await_nodes("n1", "LOST")
        result = cluster.run("wait", job)
        assert result.code == 125 and "unhealthy host: it is lost" in result.cause, result
        cluster.agents["n1"].start()  # It ends the tests that were under way.
        cluster.await_nodes("n1", "READY")


def test_a_stall_names_the_rank_that_stands_out(cluster):
    script = "echo step 1; [ $RANK = 2 ] && { echo loading >&2; kill -STOP $$; }; sleep 300"
    shape = ["--nodes", 2, "--ranks-per-node", 2]
    result = cluster.run("launch", *shape, "--stall-timeout", "2s", "sh", "-c", script)
    assert result.code == 124, result
    assert "for 2s; rank 2 on n2 was suspended; ranks 0-1,3 were sleeping" in result.cause
    assert "loading" in result.cause and "stopped while suspended" in cluster.ok("status", 1).out


def test_one_rank_that_prints_keeps_a_job_alive(cluster, tmp):
    script = """
        [ $RANK = 1 ] && { sleep 5; touch go; exit; }
        until [ -e go ]; do echo; sleep 0.1; done"""
    cluster.ok("launch", "--nodes", 2, "--stall-timeout", "3s", "sh", "-c", script)


def test_a_stall_is_a_failure_like_any_other(local, tmp):
    (tmp / "job.yaml").write_text(
        "stall_timeout: 1s\nmax_restarts: 1\ncards: none\n"
        'on_failure: echo "$COORD_JOB_ID $COORD_ATTEMPT $COORD_BLAME $COORD_WILL_RESTART" >> told\n'
    )
    assert local.run("launch", "-f", "job.yaml", "sleep", 300).code == 124
    assert (tmp / "told").read_text() == "1 0 program 1\n1 1 program 0\n"


def test_a_job_has_no_exit_code_until_it_has_ended(cluster, tmp):
    job = cluster.detach("--on-failure", "until [ -e go ]; do sleep 0.02; done", "false")
    cluster.await_state(job, "DIAGNOSING")
    assert "exit_code" not in cluster.json("status", job)
    assert "exit_code" not in cluster.json("jobs")["jobs"][0]
    (tmp / "go").touch()
    assert cluster.run("wait", job).code == 1


def test_the_cause_reaches_the_notification_as_text(cluster, tmp):
    notify = 'printf %s "$HOOK $COORD_CAUSE" > told; exit 9'
    script = "echo '$(touch injected)' >&2; exit 3"
    result = cluster.run("launch", "--on-failure", notify, "sh", "-c", script, env={"HOOK": "url"})
    assert result.code == 3 and "the on-failure command of attempt 0 failed" in result.err
    told = (tmp / "told").read_text()
    assert told.startswith("url rank 0 on n1 exited with status 3") and "$(touch" in told
    cluster.ok("launch", "--on-failure", "touch injected", "true")
    assert not (tmp / "injected").exists()


def test_a_notification_runs_on_no_drained_host_but_the_jobs_own(tmp):
    with Cluster(tmp, "--node-timeout", "4s") as cluster:
        cards = Cards(tmp / "cards", "nvidia", "cards=2 stuck=1")
        cluster.add("n1 n2").add("n3", env=cards.env).ok("drain", "n1")
        flags = ["--on-failure", "echo $COORD_NODE >> told", "--max-restarts", 1]
        job = cluster.detach(*flags, "--exclude", "n3", *FAIL_AT_GO)
        cluster.ok("drain", "n2")
        (tmp / "go").touch()
        cluster.await_state(job, "RESTARTING")
        assert (tmp / "told").read_text() == "n2\n"
        cluster.ok("stop", job)

        job = cluster.detach(*flags[:2], "--preflight", "true")
        cluster.agents["n3"].process.send_signal(signal.SIGSTOP)
        assert "on-failure command of attempt 0 failed" in cluster.run("wait", job).err
        assert (tmp / "told").read_text() == "n2\n"


def test_a_frozen_agent_costs_an_attempt_and_its_ranks_are_stopped_later(tmp, pids):
    script = f"[ $COORD_ATTEMPT = 1 ] || {{ touch {pids}/$RANK-$$; exec sleep 300; }}"
    with Cluster(tmp, "--node-timeout", "4s") as cluster:
        job = cluster.add("n1 n2 n3").detach("--nodes", 2, "--max-restarts", 1, "sh", "-c", script)
        [left] = wait_until(lambda: list(pids.glob("1-*")), "rank 1 has started")
        cluster.await_state(job, "RUNNING")
        cluster.agents["n2"].process.send_signal(signal.SIGSTOP)
        cluster.ok("wait", job)
        assert list(placed(cluster, job)) == ["n1", "n3"] and is_alive(left.name[2:])
        cluster.agents["n2"].process.send_signal(signal.SIGCONT)
        wait_until(lambda: not is_alive(left.name[2:]), "the rank of the old attempt is gone")
