"""Output: live, whole, apart, kept, and bounded."""
import os
import pty
import queue
import re
import signal
import subprocess
import time

import grpc
import pytest

from harness.api import connect, credentials
from harness.cluster import Cluster, finish
from harness.files import contents, find
from harness.processes import PYTHON, peak_memory_mib, wait_until

# Numbered lines of about a kilobyte.
FLOOD = (
    "import sys\nfor n in range(int(sys.argv[1])): sys.stdout.write(f'{n} ' + 'x' * 1000 + '\\n')"
)


def flood(lines):
    return ["-e", "PYTHONUNBUFFERED=", PYTHON, "-c", FLOOD, lines]


def count_numbered_lines(stream):
    """Checks that each rank's lines are whole and in order."""
    counts = {}
    for line in stream:
        prefix, number, filler = line.split()
        assert int(number) == counts.get(prefix, 0) and filler == b"x" * 1000
        counts[prefix] = int(number) + 1
    return sorted(counts.values())


def test_output_is_live_and_its_channels_are_apart(either):
    script = "echo out; echo err >&2; until [ -e go ]; do sleep 0.01; done; printf last"
    launch = either.start("launch", "sh", "-c", script)
    assert launch.stdout.readline() == b"[0] out\n"
    (either.directory / "go").touch()
    result = finish(launch)
    assert result.out == "[0] last\n" and result.err.endswith("[0] err\n")
    kept = either.ok("logs", 1)
    assert kept.out == "[0] out\n[0] last\n" and kept.err.endswith("[0] err\n")


def test_output_passes_byte_for_byte(either, tmp):
    data = bytes(range(256)) * 1000 + b"\r\n\n\0unended"
    (tmp / "data").write_bytes(data)
    assert either.ok("launch", "--no-prefix", "cat", "data").stdout == data
    assert (
        either.ok("launch", "cat", "data").stdout
        == b"[0] " + data.replace(b"\n", b"\n[0] ") + b"\n"
    )


def test_lines_are_not_torn_however_they_are_written(either):
    script = """if True:
        import glob, os, time
        rank = os.environ["RANK"]
        os.write(1, rank.encode() * 3_000_000)
        open("half" + rank, "w")
        while len(glob.glob("half*")) < 3: time.sleep(0.01)
        os.write(1, b"!\\n")"""
    result = either.ok("launch", "--ranks-per-node", 3, PYTHON, "-c", script)
    assert result.by_rank() == {rank: [str(rank) * 3_000_000 + "!"] for rank in range(3)}


def test_a_progress_bar_moves_on_a_terminal(local):
    screen, terminal = pty.openpty()
    local.start("launch", "sh", "-c", r"printf '\r10%%'; exec sleep 300", stdout=terminal)
    assert os.read(screen, 100).endswith(b"\r[0] 10%")
    os.close(screen), os.close(terminal)


def test_ranks_are_filtered_and_a_timestamped_copy_is_saved(cluster, tmp):
    launch = ["--nodes", 2, "--ranks-per-node", 2, "--show-ranks", "0,3", "--log", "copy.log"]
    assert cluster.ok("launch", *launch, "printenv", "RANK").by_rank() == {0: ["0"], 3: ["3"]}
    saved = re.findall(
        r"^\d{4}-\d\d-\d\dT[\d:.]{12}Z out (.*)$", (tmp / "copy.log").read_text(), re.M
    )
    assert sorted(saved) == ["[0] 0", "[3] 3"]
    assert (tmp / "copy.log").stat().st_mode & 0o077 == 0
    assert cluster.ok("logs", 1, "--ranks", "1-2").by_rank() == {1: ["1"], 2: ["2"]}
    assert cluster.ok("logs", 1, "--since", "0s").out == ""
    assert len(cluster.ok("logs", 1, "--since", "1h").by_rank()) == 4


def test_a_slow_reader_loses_nothing_and_costs_no_memory(cluster):
    launch = cluster.start("launch", "--nodes", 2, "--ranks-per-node", 2, *flood(75_000))
    wait_until(lambda: cluster.json("jobs")["jobs"], "the job exists")
    cluster.ok("wait", 1)  # 300 MB are now waiting for us.
    if "COORD_SANITIZED" not in os.environ:
        for process in [launch, cluster.coordd.process, cluster.agents["n1"].process]:
            assert peak_memory_mib(process.pid) < 100
    assert count_numbered_lines(launch.stdout) == [75_000] * 4
    assert finish(launch).code == 0


def logs_of_first_job(cluster):
    return find(cluster.agents["n1"].state, "tasks/1-*/rank-*")


def await_retention(cluster):
    """Output of a finished job, which it plants, goes when retention next acts."""
    planted = cluster.agents["n1"].state / "tasks/0-old/rank-0.0"
    planted.parent.mkdir(exist_ok=True)
    planted.write_bytes(bytes(2 << 20))
    wait_until(lambda: not planted.exists(), "retention has acted")


def await_flood_past_limit(cluster):
    wait_until(
        lambda: sum(map(len, contents(logs_of_first_job(cluster)).values())) > 1 << 20,
        "the flood is past the limit",
    )
    await_retention(cluster)


def test_a_launch_loses_nothing_even_past_the_log_limit(empty_cluster):
    cluster = empty_cluster.add("n1", "--log-limit", "1M")
    launch = cluster.start("launch", "--ranks-per-node", 2, *flood(50_000))
    await_flood_past_limit(cluster)
    assert count_numbered_lines(launch.stdout) == [50_000] * 2
    result = finish(launch)
    assert result.code == 0 and "gap" not in result.err


def flood_on_cue(cluster, first_words=":"):
    """Attaches to a job that prints 20 times its node's limit once there is a file named go."""
    cluster.add("n1", "--log-limit", "1M")
    script = (
        f"{first_words}; touch up; until [ -e go ]; do sleep 0.01; done; seq 3000000; touch done"
    )
    launch = cluster.start("launch", "--no-prefix", "sh", "-c", script, bufsize=0)
    wait_until((cluster.directory / "up").exists, "the rank runs")
    return launch


def flood_until_pruning(cluster):
    (cluster.directory / "go").touch()
    await_flood_past_limit(cluster)


def assert_whole_flood(launch):
    result = finish(launch)
    assert "gap" not in result.err and result.out.count("\n") == 3_000_000


def test_a_launch_loses_nothing_of_a_flood_that_follows_silence(empty_cluster):
    launch = flood_on_cue(empty_cluster)
    time.sleep(5)  # The silence: as long as a node waits for a first reader.
    empty_cluster.coordd.process.send_signal(signal.SIGSTOP)
    flood_until_pruning(empty_cluster)
    empty_cluster.coordd.process.send_signal(signal.SIGCONT)
    assert_whole_flood(launch)


def test_a_launch_loses_nothing_of_a_flood_while_coordd_restarts(empty_cluster):
    launch = flood_on_cue(empty_cluster, "echo first")
    assert launch.stdout.readline() == b"first\n"
    empty_cluster.coordd.kill()
    empty_cluster.agents["n1"].await_log("the agent keeps trying")
    flood_until_pruning(empty_cluster)
    empty_cluster.coordd.start()
    assert_whole_flood(launch)


def test_output_that_is_on_its_way_when_coordd_dies_is_sent_again(empty_cluster):
    launch = flood_on_cue(empty_cluster)
    flood_until_pruning(empty_cluster)

    def has_backed_up():
        before = set(logs_of_first_job(empty_cluster))
        await_retention(empty_cluster)
        return before == set(logs_of_first_job(empty_cluster))

    wait_until(has_backed_up, "nothing moves, as no one reads")
    empty_cluster.coordd.kill()
    empty_cluster.coordd.start()
    assert_whole_flood(launch)


def test_a_launch_that_lags_by_an_attempt_loses_nothing_of_the_next(empty_cluster, tmp):
    cluster = empty_cluster.add("n1", "--log-limit", "1M")
    # The sleep is as long as a node waits for a first reader.
    script = """
        if [ $COORD_ATTEMPT = 0 ]; then echo first; until [ -e go ]; do sleep 0.01; done; exit 1; fi
        echo 1; sleep 5; seq 2 3000000"""
    options = ["--no-prefix", "--max-restarts", 1]
    launch = cluster.start("launch", *options, "sh", "-c", script, bufsize=0)
    assert launch.stdout.readline() == b"first\n"
    launch.send_signal(signal.SIGSTOP)
    flood_until_pruning(cluster)
    launch.send_signal(signal.SIGCONT)
    assert_whole_flood(launch)


def test_a_lossless_reader_has_output_kept_until_it_confirms(empty_cluster, api):
    cluster = empty_cluster.add("n1", "--log-limit", "1M")
    job = cluster.detach("echo", "last words")
    cluster.ok("wait", job)
    messages = api("cluster_service")
    request = messages.FollowRequest(job=job, output={"lossless": True})
    with connect(cluster, credentials(cluster.coordd.state / "admin.yaml")) as channel:
        follow = channel.stream_stream(
            "/coord.v1.Cluster/Follow",
            messages.FollowRequest.SerializeToString,
            messages.FollowEvent.FromString,
        )
        requests = queue.SimpleQueue()
        requests.put(request)
        events = follow(iter(requests.get, None))
        assert next(events).output.chunks[0].data == b"last words\n"
        assert next(events).wants_receipt

        def flood_until_pruned():
            later = cluster.detach(*flood(3000))
            wait_until(lambda: "gap" in cluster.ok("logs", later).err, "retention has acted")

        flood_until_pruned()
        assert cluster.ok("logs", job).out == "[0] last words\n"
        requests.put(messages.FollowRequest())
        assert [event.job.id for event in events] == [job]
        requests.put(None)
        flood_until_pruned()
        assert "gap" in cluster.ok("logs", job).err

        with pytest.raises(grpc.RpcError, match="must keep its side of the call open"):
            list(follow(iter([request])))


def test_ranks_do_not_wait_for_ever_for_a_reader_that_is_cut_off(empty_cluster, tmp):
    launch = flood_on_cue(empty_cluster, "echo first")
    assert launch.stdout.readline() == b"first\n"
    empty_cluster.coordd.kill()
    (tmp / "go").touch()
    wait_until((tmp / "done").exists, "the rank has gone on", seconds=120)


def test_retention_prunes_finished_jobs_first_and_reports_the_gap(empty_cluster):
    cluster = empty_cluster.add("n1", "--log-limit", "1M")
    running = cluster.detach("sh", "-c", "echo oldest; exec sleep 300")
    wait_until(lambda: cluster.ok("logs", running).out, "it has written")
    cluster.ok("launch", "echo", "finished")
    cluster.ok("launch", *flood(3000))
    wait_until(lambda: "gap" in cluster.ok("logs", 3).err, "retention has acted")

    gone = cluster.ok("logs", 2)
    assert gone.out == "" and re.search(r"gap: .* of rank 0 was pruned", gone.err)
    assert cluster.ok("logs", 3).by_rank()[0][-1].startswith("2999 ")
    assert cluster.ok("logs", running).out == "[0] oldest\n"


def test_output_from_an_absent_node_is_reported_missing(cluster):
    cluster.ok("launch", "--nodes", 2, "echo", "hello")
    cluster.agents["n2"].kill()
    cluster.await_nodes("n2", "DISCONNECTED")
    result = cluster.run("logs", 1)
    assert (result.code, result.out) == (
        2,
        "[0] hello\n",
    ) and "output from n2 is missing" in result.err


def test_a_closed_pipe_ends_a_local_job_and_spares_a_clusters(either):
    launch = either.start(
        "launch", "sh", "-c", "while echo more; do sleep 0.01; done", stderr=subprocess.DEVNULL
    )
    launch.stdout.readline()
    launch.stdout.close()
    assert launch.wait(60) == 141
    either.await_state(1, "RUNNING" if "COORD_CONFIG" in either.env else "STOPPED")


def test_a_log_file_that_fails_does_not_end_the_job(local):
    result = local.ok("launch", "--log", "/dev/full", "echo", "hello")
    assert result.out == "[0] hello\n" and "No space left on device; going on" in result.err


def test_a_flood_that_fills_the_disk_costs_only_output(network, tmp):
    with Cluster(tmp, host=network.head) as cluster:
        host = network.hosts[0]
        (tmp / host.name).mkdir()
        host.run("mount", "-t", "tmpfs", "-o", "size=2M", "none", tmp / host.name)
        job = cluster.add_hosts([host]).detach("sh", "-c", "head -c 50M /dev/zero; exit 7")
        result = cluster.run("wait", job)
        assert result.code == 7 and "some output was lost" in result.err
        wait_until(
            lambda: cluster.run("launch", "echo", "hi").out == "[0] hi\n", "there is room again"
        )
