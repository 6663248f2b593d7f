"""Reboots, full disks and clock jumps each end in a true state and a clear message."""
import shutil
import signal
from pathlib import Path

from harness.campaign import Campaign
from harness.cards import Cards
from harness.cluster import Cluster, finish
from harness.faults import Clock, SmallDisk, cut_power
from harness.processes import read_pids, wait_until

UNTIL_GO = ["sh", "-c", "echo $RANK >> starts; echo up; until [ -e go ]; do sleep 0.02; done"]


def test_a_short_campaign(network, tmp):
    campaign = Campaign(network, tmp, seed=1)
    campaign.run(faults=40, per_round=20)
    assert len(campaign.faults) >= 6 and campaign.outcomes["succeeded"] > 0


def test_a_reboot_fails_the_job_and_is_named(four_hosts, pids):
    launch = four_hosts.start("launch", "--nodes", 2, "sh", "-c", f"touch {pids}/$$; sleep 300")
    read_pids(pids, 2)
    cut_power(four_hosts.agents["h2"])
    four_hosts.agents["h2"].start()
    result = finish(launch)
    assert result.code == 125 and "node h2: the host has restarted" in result.cause
    assert "The hardware is to blame" in result.cause


def test_a_rank_is_not_started_again_though_its_record_went_with_the_power(four_hosts, tmp):
    agent = four_hosts.agents["h1"]
    agent.process.send_signal(signal.SIGSTOP)
    job = four_hosts.detach("--hosts", "h1", *UNTIL_GO)
    cut_power(agent)
    agent.start()
    result = four_hosts.run("wait", job)
    assert result.code == 125 and "the host has restarted" in result.cause
    assert not (tmp / "starts").exists()


def test_a_start_that_the_agent_did_not_live_to_finish_is_made_again(cluster, tmp):
    agent = cluster.agents["n1"]
    agent.process.send_signal(signal.SIGSTOP)
    job = cluster.detach("--hosts", "n1", "sh", "-c", "echo $RANK >> starts")
    agent.kill()
    half_made = agent.state / "tasks" / cluster.json("status", job)["run_id"]
    half_made.mkdir()
    (half_made / "status.unused").touch()
    agent.start()
    cluster.ok("wait", job)
    assert (tmp / "starts").read_text() == "0\n"


def test_a_coordinator_with_a_full_disk_holds_what_it_cannot_store(four_hosts, tmp):
    disk = SmallDisk(four_hosts.coordd)
    four_hosts.await_nodes("h1", "READY")
    launch = four_hosts.start("launch", *UNTIL_GO)
    assert launch.stdout.readline() == b"[0] up\n"
    four_hosts.await_state(1, "RUNNING")
    disk.fill()
    refusal = four_hosts.run("launch", "true")
    assert refusal.code == 125 and ("is full" in refusal.err or "No space" in refusal.err)
    (tmp / "go").touch()
    wait_until(lambda: "until the coordinator can write" in four_hosts.ok("status", 1).out, "held")
    disk.empty()
    assert finish(launch).code == 0
    four_hosts.ok("launch", "true")


def test_a_launch_that_does_not_fit_on_the_disk_leaves_no_secrets(four_hosts):
    coordd = four_hosts.coordd
    disk = SmallDisk(coordd)
    four_hosts.await_nodes("h1 h2 h3 h4", "READY")
    payloads = Path(f"/proc/{coordd.host.pid}/root{coordd.state}/payloads")
    # Room for the payload but not for the commit, and then for neither.
    for secret, why in [("hunter2", "is full"), ("hunter2" * 10_000, "No space")]:
        disk.fill(leave=4096)
        refusal = four_hosts.run("launch", "-e", "TOKEN", "true", env={"TOKEN": secret})
        assert refusal.code == 125 and why in refusal.err, refusal
        assert list(payloads.iterdir()) == []
    disk.empty()


def test_both_daemons_start_again_on_a_full_disk(four_hosts, tmp):
    daemons = [four_hosts.coordd, four_hosts.agents["h1"]]
    disks = [SmallDisk(daemon) for daemon in daemons]
    four_hosts.await_nodes("h1", "READY")
    job = four_hosts.detach("--hosts", "h1", *UNTIL_GO)
    four_hosts.await_state(job, "RUNNING")
    for daemon, disk in zip(daemons, disks):
        daemon.kill()
        disk.fill()
        daemon.start()
    four_hosts.coordd.await_log("admin.yaml.*No space")
    four_hosts.await_nodes("h1", "READY")
    assert four_hosts.state(job) == "RUNNING"
    for disk in disks:
        disk.empty()
    (tmp / "go").touch()
    four_hosts.ok("wait", job)


def test_ranks_that_fail_at_length_on_a_full_disk_still_say_how(network, tmp, pids):
    with Cluster(tmp, host=network.head) as cluster:
        disk = SmallDisk(cluster.add_hosts(network.hosts[:1]).agents["h1"])
        cluster.await_nodes("h1", "READY")
        script = f"""trap 'touch go$RANK' TERM; touch {pids}/$$
            until [ -e go$RANK ]; do sleep 0.01; done
            echo 'Traceback (most recent call last):' >&2; seq -f %0400g 38 >&2; exit 7"""
        job = cluster.detach("--ranks-per-node", 8, "sh", "-c", script)
        read_pids(pids, 8)
        disk.fill()
        (tmp / "go0").touch()
        result = cluster.run("wait", job)
        assert result.code == 7 and "Traceback" in result.cause
        [task] = cluster.json("status", job)["tasks"]
        assert [rank["exit_code"] for rank in task["ranks"]] == [7] * 8 and not task["error"]


def test_cards_are_freed_though_their_task_ended_after_its_job(network, tmp):
    with Cluster(tmp, host=network.head) as cluster:
        cards = Cards(tmp / "cards", "nvidia", "cards=2")
        cluster.add("h1", host=network.hosts[0], env=cards.env)
        disk = SmallDisk(cluster.coordd)
        cluster.await_nodes("h1", "READY")
        job = cluster.detach(*UNTIL_GO)
        cluster.await_state(job, "RUNNING")
        disk.fill()
        assert cluster.run("stop", "--force", job).code == 2
        cluster.agents["h1"].await_log(f"run {job}-\\w+ has ended")
        disk.empty()
        cluster.await_state(job, "STOPPED")
        wait_until(lambda: cluster.json("nodes")["nodes"][0]["free_cards"] == 2, "they are free")


def test_a_jump_of_the_wall_clock_moves_no_timeout(tmp):
    clock = Clock(tmp / "clock")
    with Cluster(tmp) as cluster:
        cluster.coordd.kill()
        cluster.coordd.env = clock.env
        cluster.coordd.start()
        cluster.add("n1", env=clock.env)
        job = cluster.detach("--timeout", "10m", "--stall-timeout", "10m", *UNTIL_GO)
        cluster.await_state(job, "RUNNING")
        clock.shift(3600)
        for daemon in cluster.coordd, cluster.agents["n1"]:
            daemon.await_log("the wall clock has jumped forward by 1h;")
        assert "jumped forward" in cluster.ok("events").out and cluster.state(job) == "RUNNING"
        (tmp / "go").touch()
        cluster.ok("wait", job)


def test_an_agent_reconnects_though_its_clock_was_set_back_meanwhile(empty_cluster, tmp):
    clock = Clock(tmp / "clock")
    cluster = empty_cluster.add("n1", env=clock.env)
    cluster.coordd.kill()
    cluster.agents["n1"].await_log("Connection refused")
    clock.shift(-1800)
    cluster.coordd.start()
    cluster.await_nodes("n1", "READY")


def test_a_launch_that_waits_for_room_rides_out_a_restart(cluster, tmp):
    cluster.agents["n2"].kill()
    cluster.await_nodes("n2", "DISCONNECTED")
    launch = cluster.start("launch", "--wait", "--nodes", 2, "echo", "ran")
    assert b"waiting for room" in launch.stderr.readline()
    cluster.coordd.kill()
    cluster.coordd.start()
    cluster.agents["n2"].start()
    assert finish(launch).by_rank() == {0: ["ran"], 1: ["ran"]}
    assert len(cluster.json("jobs")["jobs"]) == 1


def test_a_backup_restores_nodes_jobs_and_credentials(cluster, tmp):
    cluster.run("launch", "sh", "-c", "echo kept; exit 5")
    running = cluster.detach("-e", "TOKEN", *UNTIL_GO, env={"TOKEN": "hunter2"})
    cluster.await_state(running, "RUNNING")
    cluster.ok("backup", "copy")
    assert "exists" in cluster.run("backup", "copy").err
    for path in [tmp / "copy", *(tmp / "copy").iterdir()]:
        assert path.stat().st_mode & 0o077 == 0
        assert path.is_dir() or b"hunter2" not in path.read_bytes()

    cluster.coordd.kill()
    shutil.rmtree(cluster.coordd.state)
    (tmp / "copy").rename(cluster.coordd.state)
    cluster.coordd.start()
    cluster.await_nodes("n1 n2", "READY")
    assert cluster.run("wait", 1).code == 5 and cluster.ok("logs", 1).out == "[0] kept\n"
    (tmp / "go").touch()
    cluster.ok("wait", running)
    assert (tmp / "starts").read_text() == "0\n"


def test_the_event_log_says_who_did_what(cluster):
    cluster.ok("launch", "true")
    cluster.ok("stop", cluster.detach("sleep", 300))
    user = cluster.json("status", 2)["user"]
    events = cluster.json("events", "--job", 2)["events"]
    assert [(event["actor"], event["action"], event["detail"]) for event in events] == [
        (user, "launch", "1 rank on 1 node"),
        (user, "stop", ""),
        ("(coord)", "end", f"status 143: stopped by {user}"),
    ]
