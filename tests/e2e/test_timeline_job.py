"""`coordctl timeline --job`, on made-up traces that the tests write while a job runs."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from harness.cluster import Cluster, finish
from harness.faults import Clock
from harness.processes import wait_until
from harness.rl_traces import BASE, rl_spans, write_trace

SECOND = 10**9
WAIT = ["--cards", "none", "sleep", "600"]


def running(cluster, *shape):
    job = cluster.detach(*shape, *WAIT)
    cluster.await_state(job, "RUNNING")
    return job


def write_ranks(folder, ranks, **facts):
    for rank in ranks:
        write_trace(folder / f"{rank}.json", rl_spans(late=rank == 1), rank, **facts)


def timeline(client, job, *flags):
    result = client.run("timeline", "--job", job, "-o", "json", *flags)
    assert result.out, result
    return json.loads(result.out)


def places(report):
    return [(rank["host"], rank["rank"]) for rank in report["ranks"]]


def notes(report):
    return "\n".join(f"{n['host']} {n['file']} {n['message']}" for n in report["notes"])


def test_from_a_shared_folder_each_rank_comes_once_and_on_its_own_host(cluster, tmp):
    home = tmp / "job"
    home.mkdir()
    job = running(cluster, "--nodes", 2, "--ranks-per-node", 2, "--chdir", home)
    write_ranks(home / "out/traces", range(4))
    write_ranks(home / "venv/lib/site-packages", [7])
    write_ranks(home / ".cache", [8])
    (home / "out/config.json").write_text('{"hidden_size": 8}')
    report = timeline(cluster, job)
    assert places(report) == [("n1", 0), ("n1", 1), ("n2", 2), ("n2", 3)]
    assert report["files"] == 4 and report["notes"] == []
    straggler = report["stages"][0]["straggler"]
    assert (straggler["host"], straggler["rank"]) == ("n1", 1)
    assert [node["jobs"] for node in cluster.json("nodes")["nodes"]] == [[str(job)]] * 2

    cluster.ok("stop", job)
    cluster.await_state(job, "STOPPED")
    assert places(timeline(cluster, job, "--trace-dir", "out")) == places(report)
    assert list((tmp / "work").iterdir()) == []


def test_under_a_program_with_workers_of_its_own_the_traces_say_the_rank(four_hosts, network, tmp):
    job = running(four_hosts, "--nodes", 3)
    now = time.time_ns()
    (tmp / "disk").mkdir()
    for number, host in enumerate(network.hosts[:3]):
        host.run("mount", "-t", "tmpfs", "none", tmp / "disk")
        disk = Path(f"/proc/{host.pid}/root{tmp}/disk")
        write_trace(disk / "trace.json", rl_spans(), 12 - number, "container", BASE + number)
        os.utime(disk / "trace.json", ns=(now, now))
    write_ranks(tmp / "shared", [0], host="h3.example.org")
    write_ranks(tmp / "shared", [1])
    report = timeline(four_hosts, job)
    assert places(report) == [("", 1), ("h1", 12), ("h2", 11), ("h3", 0), ("h3", 10)]
    assert "nothing says which node wrote 1 trace" in notes(report)


def test_a_huge_folder_is_searched_only_if_it_is_named(cluster, tmp):
    job = running(cluster, "--ranks-per-node", 2)
    write_ranks(tmp / "traces", [0])
    write_ranks(tmp / "data", [1])
    for number in range(20_000):
        os.link(tmp / "data/1.json", tmp / f"data/{number}.jpg")
    report = timeline(cluster, job)
    assert places(report) == [("n1", 0)] and "data skipped: it is too large" in notes(report)
    assert places(timeline(cluster, job, "--trace-dir", "data")) == [("n1", 1)]


def test_a_node_that_is_down_spoils_nothing_else(cluster, tmp):
    job = running(cluster, "--nodes", 2)
    write_ranks(tmp / "traces", range(2))
    (tmp / "traces/cut.json.gz").write_bytes(b"\x1f\x8b\x08\0\0\0\0\0")
    cluster.agents["n2"].kill()
    cluster.await_nodes("n2", "DISCONNECTED")
    report = timeline(cluster, job)
    assert places(report) == [("n1", 0), ("n2", 1)]
    assert "n2  traces that only this node sees are missing: its agent is not" in notes(report)
    assert "cut.json.gz" in notes(report)


def test_a_node_that_goes_silent_is_not_waited_for_long(tmp):
    with Cluster(tmp, "--node-timeout", "3s") as cluster:
        job = running(cluster.add("n1 n2"), "--nodes", 2)
        write_ranks(tmp / "traces", range(2))
        cluster.agents["n1"].process.send_signal(signal.SIGSTOP)
        report = timeline(cluster, job)
        assert places(report) == [("n1", 0), ("n2", 1)]
        assert "n1  traces that only this node sees are missing" in notes(report)


def test_other_jobs_traces_are_left_out(cluster, tmp):
    write_ranks(tmp / "traces/earlier", [0])
    # Files' dates are coarse, and a job can start within their margin.
    os.utime(tmp / "traces/earlier/0.json", (time.time() - 1,) * 2)
    write_ranks(tmp / "traces/long-ago", [0])
    os.utime(tmp / "traces/long-ago/0.json", (0, 0))
    job = running(cluster)
    during = time.time_ns()
    assert "--trace-dir" in cluster.run("timeline", "--job", job).err
    assert "may be another job's" in notes(timeline(cluster, job, "--trace-dir", tmp / "traces"))

    cluster.ok("stop", job)
    cluster.await_state(job, "STOPPED")
    write_ranks(tmp / "traces/exported-later", [0], base=during)
    write_ranks(tmp / "traces/next-job", [0], base=during + 3600 * SECOND)
    os.utime(tmp / "traces/next-job/0.json", ns=(during + 3600 * SECOND,) * 2)
    report = timeline(cluster, job)
    assert [rank["files"] for rank in report["ranks"]] == [[f"{tmp}/traces/exported-later/0.json"]]
    assert "left out 2 traces" in notes(report)


def test_without_a_cluster_while_the_job_runs_and_afterwards(local, tmp):
    launch = local.start("launch", "--ranks-per-node", 2, *WAIT)
    wait_until(lambda: local.json("jobs")["jobs"], "the job is listed")
    write_ranks(tmp / "traces", range(2))
    during = timeline(local, 1)
    assert [rank for _, rank in places(during)] == [0, 1]
    launch.terminate()
    finish(launch)
    assert places(timeline(local, 1)) == places(during)


def test_a_job_that_was_uploaded_is_searched_where_it_ran(cluster, tmp):
    for rank in range(2):
        write_trace(tmp / f"code/{rank}.txt", rl_spans(), 5 + rank)
    cluster.ok("launch", "--nodes", 2, "--upload", "code", "sh", "-c", "cp $RANK.txt trace.json")
    assert places(timeline(cluster, 1)) == [("n1", 5), ("n2", 6)]


@pytest.mark.root
def test_only_its_owner_or_an_admin_may_ask_and_only_what_the_owner_may_read(empty_cluster, tmp):
    admin = empty_cluster.add("n1")
    owner, other = admin.user("nobody"), admin.user("daemon")
    job = running(owner, "--ranks-per-node", 3)
    write_ranks(tmp / "traces", range(2))
    write_ranks(tmp / "traces/private", [2])
    (tmp / "traces/1.json").chmod(0o600)
    (tmp / "traces/private").chmod(0o700)
    for client in owner, admin:
        report = timeline(client, job, "--trace-dir", "traces")
        assert places(report) == [("n1", 0)]
        for name in "1.json", "private":
            assert f"n1 {tmp}/traces/{name} skipped: Permission denied" in notes(report)
    refused = other.run("timeline", "--job", job, "--trace-dir", tmp / "traces")
    assert (refused.code, refused.out) == (2, "") and "belongs to nobody" in refused.err


def test_clock_offsets_are_measured_and_taken_off_even_after_a_jump(empty_cluster, tmp):
    clock = Clock(tmp / "clock")
    clock.shift(3)
    cluster = empty_cluster.add("n1").add("n2", env=clock.env)
    job = running(cluster, "--nodes", 2)
    for ahead in 3, 20:
        clock.shift(ahead)
        write_ranks(tmp / "traces", [0])
        write_ranks(tmp / "traces", [1], base=BASE + ahead * SECOND)
        for path in (tmp / "traces").iterdir():
            os.utime(path, (time.time() + ahead,) * 2)
        first, second = timeline(cluster, job)["ranks"]
        assert first["clock_offset_ns"] == "0" and int(first["tasks"][0]["start_ns"]) == BASE
        error = int(second["clock_offset_ns"]) - ahead * SECOND
        assert abs(error) <= int(second["clock_uncertainty_ns"]) < SECOND
        assert int(second["tasks"][0]["start_ns"]) == BASE - error


def test_misuse_is_named(cluster):
    assert "there is no job 9" in cluster.run("timeline", "--job", 9).err
    for words in (
        ["--job", 1, "a.json"],
        ["--trace-dir", "d", "a.json"],
        ["--job", 1, "--threads", 2],
    ):
        result = cluster.run("timeline", *words)
        assert result.code == 2 and "--job" in result.err
