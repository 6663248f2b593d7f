"""A real coordd under the load generator's made-up hosts: more than it serves in one turn."""
from contextlib import closing

import pytest

from harness.cluster import Cluster
from harness.load import CARDS, Load

HOSTS = 150


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("scale")) as cluster:
        with closing(Load(cluster, HOSTS)) as load:
            load.join()
            yield load
            assert load.lost == 0


def test_every_host_is_listed(load):
    nodes = load.cluster.json("nodes")["nodes"]
    assert [(n["state"], n["free_cards"]) for n in nodes] == [("NODE_STATE_READY", CARDS)] * HOSTS
    described = load.cluster.json("topo")["nodes"]
    assert [node["name"] for node in described] == [node["name"] for node in nodes]


def test_every_rank_runs_once_and_is_heard(load):
    started = load.tell("count")["started"]
    lines = load.cluster.ok("launch", "--nodes", HOSTS, "echo").by_rank()
    assert lines == {rank: [f"npu{rank // CARDS:05}"] for rank in range(HOSTS * CARDS)}
    assert load.tell("count")["started"] == started + HOSTS


def test_a_job_outlives_a_restart_and_can_be_stopped(load):
    job = load.start_job()
    started = load.tell("count")["started"]
    load.restart_coordd()
    assert load.cluster.state(job) == "RUNNING"
    load.cluster.ok("stop", job)
    counts = load.tell("count")
    assert (counts["started"], counts["running"]) == (started, 0)
    assert load.cluster.json("status", job)["exit_code"] == 143


def test_fences_give_every_host_all_parts(load):
    job = load.start_job("--framework", "mpi")
    for bytes_per_host in (0, 3000, 1):
        load.fence(bytes_per_host)
    assert load.cluster.state(job) == "RUNNING"
    load.cluster.ok("stop", job)


def test_a_host_gets_the_whole_rank_table(load, tmp):
    def check_table():
        load.cluster.ok("launch", "--nodes", HOSTS, "true")
        load.tell(f"save {tmp}/table.json")
        table = (tmp / "table.json").read_text()
        assert table == load.cluster.ok("ranktable", "generate").out
        return table

    regular = check_table()
    load.scatter()
    assert check_table() != regular


def test_a_check_plans_a_test_for_every_card(load):
    assert f"{HOSTS * CARDS} tests" in load.plan_check()
