"""Daemons come and go; jobs carry on."""
import signal

from harness.cluster import Cluster, Daemon, finish
from harness.processes import is_alive, read_pids, wait_until

TWO_STEPS = [
    "sh",
    "-c",
    "echo one; until [ -e go ]; do sleep 0.01; done; echo two; touch done$RANK",
]


def sleeper(pids):
    return ["sh", "-c", f"touch {pids}/$$; exec sleep 300"]


def test_a_launch_rides_out_a_restart_of_every_daemon(cluster, tmp):
    launch = cluster.start("launch", "--nodes", 2, *TWO_STEPS)
    assert sorted(launch.stdout.readline() for _ in range(2)) == [b"[0] one\n", b"[1] one\n"]
    daemons = [cluster.coordd, *cluster.agents.values()]
    for daemon in daemons:
        daemon.kill()
    (tmp / "go").touch()
    wait_until(lambda: len(list(tmp.glob("done*"))) == 2, "the ranks have finished alone")
    for daemon in daemons:
        daemon.start()
    result = finish(launch)
    assert result.code == 0 and result.by_rank() == {0: ["two"], 1: ["two"]}


def test_jobs_and_nodes_are_remembered(cluster):
    cluster.run("launch", "sh", "-c", "echo kept; exit 5")
    cluster.agents["n2"].kill()
    cluster.coordd.kill()
    cluster.coordd.start()
    cluster.await_nodes("n1", "READY")
    cluster.await_nodes("n2", "DISCONNECTED")
    assert cluster.run("wait", 1).code == 5 and cluster.ok("logs", 1).out == "[0] kept\n"
    assert cluster.detach("true") == 2


def test_a_restarted_agent_can_stop_what_the_last_one_started(cluster, pids):
    job = cluster.detach(*sleeper(pids))
    [rank] = read_pids(pids, 1)
    cluster.agents["n1"].close()
    cluster.agents["n1"].start()
    cluster.await_nodes("n1", "READY")
    assert read_pids(pids, 1) == [rank] and is_alive(rank)
    cluster.ok("stop", job)
    assert not is_alive(rank)


def test_an_acknowledged_job_starts_once_though_its_order_was_lost(four_hosts, tmp):
    cluster = four_hosts  # On one host, the second agent could reserve the first one's port.
    cluster.agents["h1"].process.send_signal(signal.SIGSTOP)
    job = cluster.detach(
        "--hosts", "h1,h2", "sh", "-c", "echo $RANK $SECRET >> starts", env={"SECRET": "s"}
    )
    cluster.agents["h1"].kill()
    cluster.coordd.kill()
    cluster.coordd.start()
    cluster.agents["h1"].start()
    cluster.coordd.await_log("job 1 has ended")
    cluster.ok("wait", job)
    assert sorted((tmp / "starts").read_text().splitlines()) == ["0 s", "1 s"]


def test_silence_does_not_stop_a_job(tmp, pids):
    with Cluster(tmp, "--node-timeout", "2s") as cluster:
        job = cluster.add("n1").detach(*sleeper(pids))
        [rank] = read_pids(pids, 1)
        cluster.await_state(job, "RUNNING")
        agent = cluster.agents["n1"].process

        agent.send_signal(signal.SIGSTOP)
        cluster.await_state(job, "LOST")
        assert "n1: it is lost" in cluster.run("launch", "true").err
        agent.send_signal(signal.SIGCONT)
        cluster.await_state(job, "RUNNING")

        agent.send_signal(signal.SIGSTOP)
        assert "may still run on n1" in cluster.ok("stop", "--force", job).err
        assert is_alive(rank)
        agent.send_signal(signal.SIGCONT)
        wait_until(lambda: not is_alive(rank), "the returning agent has stopped the rank")


def test_a_node_that_never_starts_its_part_fails_the_job(tmp, pids):
    # A node that fell silent before the launch might be lost by then, and get no part.
    (tmp / "hold.sh").write_text('[ "$COORD_NODE" = n1 ] || sleep 300')
    (tmp / "job.yaml").write_text("setup: hold.sh")
    with Cluster(tmp, "--node-timeout", "2s") as cluster:
        agent = cluster.add("n1 n2").agents["n2"]
        launch = cluster.start("launch", "-f", "job.yaml", "--nodes", 2, *sleeper(pids))
        [rank] = read_pids(pids, 1)
        agent.await_log("starting run")
        agent.process.send_signal(signal.SIGSTOP)
        result = finish(launch)
        assert result.code == 125 and "1 node went silent: n2" in result.cause
        assert not is_alive(rank)
        agent.process.send_signal(signal.SIGCONT)
        agent.await_log("has ended")


def test_two_coordinators_share_neither_a_directory_nor_a_port(empty_cluster, tmp):
    first = empty_cluster.coordd
    same_directory = Daemon("coordd", first.state, ["--listen", "127.0.0.1:0"], first.host)
    assert same_directory.await_exit() == 2 and "is in use by another process" in same_directory.log
    same_port = Daemon("coordd", tmp / "other", first.arguments, first.host)
    assert (
        same_port.await_exit() == 2 and f"cannot listen on {empty_cluster.address}" in same_port.log
    )
