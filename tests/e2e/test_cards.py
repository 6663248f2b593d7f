"""Jobs on cards. The vendors' libraries are the stand-ins of tests/fakes."""
import os
import pwd

import pytest

from harness.cards import Cards
from harness.cluster import Client, Cluster, finish
from harness.processes import read_pids, wait_until


def uuids(*cards, host=0):
    return ",".join(f"GPU-{card:08x}-0000-0000-0000-{host:012x}" for card in cards)


def hold(pids):
    return ["sh", "-c", f"touch {pids}/$$; until [ -e go ]; do sleep 0.01; done"]


@pytest.fixture
def gpus(tmp):
    return Cards(tmp / "gpus", "nvidia")


@pytest.fixture(params=["local", "cluster"])
def gpu_host(request, gpus, tmp):
    if request.param == "cluster":
        yield request.getfixturevalue("empty_cluster").add("gpu", env=gpus.env)
    else:
        client = Client(tmp, env=gpus.env)
        yield client
        client.close()


def free_cards(client):
    return client.json("nodes")["nodes"][0]["free_cards"]


def test_each_vendors_ranks_get_their_own_variables(empty_cluster, gpus, tmp):
    cluster = empty_cluster.add("gpu", env=gpus.env).add(
        "npu", env=Cards(tmp / "npus", "ascend").env
    )
    vendors = [[card["vendor"] for card in node["cards"]] for node in cluster.json("topo")["nodes"]]
    assert vendors == [["VENDOR_NVIDIA"] * 8, ["VENDOR_ASCEND"] * 8]

    ranks = cluster.ok(
        "launch", "--hosts", "gpu", "env", env={"CUDA_VISIBLE_DEVICES": "0"}
    ).environments()
    assert [ranks[rank]["CUDA_VISIBLE_DEVICES"] for rank in range(8)] == [uuids(*range(8))] * 8
    ranks = cluster.ok("launch", "--hosts", "npu", "--cards", "2,5", "env").environments()
    assert [
        (env["ASCEND_RT_VISIBLE_DEVICES"], env["ASCEND_DEVICE_ID"]) for env in (ranks[0], ranks[1])
    ] == [("2,5", "0"), ("2,5", "1")]
    assert "CUDA_VISIBLE_DEVICES" not in ranks[0]


@pytest.mark.parametrize("kind", ["ascend", "ascend-tools"])
def test_a_container_with_some_ascend_cards_gets_the_right_id_spaces(tmp, kind):
    client = Client(tmp, env=Cards(tmp / "npus", kind, "ids=4-7").env)
    env = client.ok("launch", "--cards", "6,7", "env").environments()[1]
    assert [
        env[f"ASCEND_{name}"] for name in ("VISIBLE_DEVICES", "RT_VISIBLE_DEVICES", "DEVICE_ID")
    ] == ["6,7", "2,3", "1"]


def test_cards_per_rank_and_none(gpu_host):
    def visible(*flags):
        return gpu_host.ok("launch", *flags, "printenv", "CUDA_VISIBLE_DEVICES").by_rank()

    assert visible("--cards-per-rank", 4) == {0: [uuids(0, 1, 2, 3)], 1: [uuids(4, 5, 6, 7)]}
    assert visible("--cards-per-rank", "all") == {0: [uuids(*range(8))]}
    assert visible("--cards", "none") == {0: [""]}


def test_the_callers_own_visible_devices_limit_a_local_job(gpus, tmp):
    client = Client(tmp, env={**gpus.env, "CUDA_VISIBLE_DEVICES": uuids(2, 6)})
    assert client.ok("launch", "printenv", "CUDA_VISIBLE_DEVICES").by_rank() == dict.fromkeys(
        (0, 1), [uuids(2, 6)]
    )


def test_a_card_is_one_jobs_at_a_time_and_wait_waits_for_it(gpu_host, pids, tmp):
    first = gpu_host.start("launch", "--ranks", 6, *hold(pids))
    read_pids(pids, 6)
    assert gpu_host.json("topo")["nodes"][0]["cards"][3]["holder"] == "job 1 rank 3"
    assert gpu_host.ok("launch", "--ranks", 2, "printenv", "COORD_CARDS").by_rank() == {
        0: ["6"],
        1: ["7"],
    }
    refused = gpu_host.run("launch", "true")
    assert refused.code == 125 and "card 0 is held by job 1 rank 0" in refused.err

    waiting = gpu_host.start("launch", "--wait", "printenv", "WORLD_SIZE")
    while b"waiting for room" not in waiting.stderr.readline():
        assert waiting.poll() is None
    (tmp / "go").touch()
    assert finish(first).code == 0 and finish(waiting).by_rank()[7] == ["8"]
    assert gpu_host.run("launch", "--wait", "--ranks", 9, "true").code == 125


def test_simultaneous_launches_never_share_a_card(gpu_host, pids, tmp):
    script = f"mkdir {pids}/$COORD_CARDS && until [ -e go ]; do sleep 0.01; done"
    launches = [gpu_host.start("launch", "--ranks", 1, "sh", "-c", script) for _ in range(10)]
    wait_until(
        lambda: sum(launch.poll() is not None for launch in launches) >= 2, "two are refused"
    )
    assert sorted(read_pids(pids, 8)) == list(range(8))
    (tmp / "go").touch()
    assert sorted(finish(launch).code for launch in launches) == [0] * 8 + [125] * 2


def test_a_card_that_a_stranger_uses_is_named_and_not_handed_out(gpu_host, gpus):
    gpus.set(f"processes=0:{os.getpid()}")
    wait_until(lambda: free_cards(gpu_host) == 7, "the process is seen")
    user, command = pwd.getpwuid(os.geteuid()).pw_name, open("/proc/self/comm").read().strip()
    holder = f"card 0 is in use by pid {os.getpid()} (user {user}, command {command})"
    refused = gpu_host.run("launch", "true")
    assert refused.code == 125 and holder in refused.err
    plan = gpu_host.ok("launch", "--dry-run", "--ranks", 7, "true").out
    assert f"card 0 is in use by pid {os.getpid()} (user {user})" in plan


def test_a_jobs_own_processes_do_not_block_the_next_launch(empty_cluster, gpus, pids, tmp):
    cluster = empty_cluster.add("gpu", env=gpus.env)
    launch = cluster.start("launch", "--ranks", 1, *hold(pids))
    gpus.set(f"processes=0:{read_pids(pids, 1)[0]}")
    wait_until(
        lambda: cluster.json("topo")["nodes"][0]["cards"][0]["processes"], "the rank is seen"
    )
    gpus.set("")
    (tmp / "go").touch()
    finish(launch)
    cluster.ok("launch", "true")


@pytest.mark.parametrize("kind", ["nvidia", "ascend"])
def test_a_hang_on_one_card_costs_that_card_only(tmp, kind):
    cards = Cards(tmp / "cards", kind)
    with Cluster(tmp, "--node-timeout", "3s") as cluster:
        cluster.add("n1", env=cards.env)
        cards.set("hang=5")
        wait_until(
            lambda: cluster.ok("launch", "--ranks", 2, "true") and free_cards(cluster) == 7,
            "the hang is noticed",
        )
        assert "card 5 is unusable" in cluster.run("launch", "true").err
        assert ["5"] not in cluster.ok(
            "launch", "--ranks", 7, "printenv", "COORD_CARDS"
        ).by_rank().values()
        assert "is lost" not in cluster.coordd.log and "disconnected" not in cluster.coordd.log
        cards.set("")
        wait_until(lambda: free_cards(cluster) == 8, "the card is back")


@pytest.mark.parametrize("how", ["default", "numa", "lists"])
def test_a_ranks_own_status_shows_the_planned_cpus(gpu_host, how):
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    bind = {"default": [], "numa": ["--bind", "numa"], "lists": ["--bind", f"{last}:1 {first}"]}[
        how
    ]
    seen = gpu_host.ok(
        "launch", "--ranks", 2, *bind, "grep", "Cpus_allowed_list", "/proc/self/status"
    ).by_rank()
    planned = [rank["cpus"] for rank in gpu_host.json("status", 1)["plan"]["nodes"][0]["ranks"]]
    assert [seen[rank][0].split()[1] for rank in (0, 1)] == planned
    assert how != "lists" or planned == [str(last), str(first)]


def test_two_jobs_get_different_cores(tmp):
    """A made-up host of two cards and of two cores, which are two of this machine's CPUs."""
    cpus = sorted(os.sched_getaffinity(0))[:2]
    client = Client(
        tmp,
        env={
            **Cards(tmp / "gpus", "nvidia", "cards=2").env,
            "HWLOC_SYNTHETIC": f"core:{cpus[-1] + 1} pu:1",
        },
    )
    show = ["grep", "Cpus_allowed_list", "/proc/self/status"]
    seen = [
        client.ok(
            "launch", "--cards", card, *show, preexec_fn=lambda: os.sched_setaffinity(0, cpus)
        ).out.split()[-1]
        for card in (0, 1)
    ]
    assert seen == [str(cpus[0]), str(cpus[-1])]
    refused = client.run("launch", "--bind", "0-100000", "true")
    assert refused.code == 125 and "--bind 0-100000 does not fit" in refused.err


def test_labels_choose_nodes_and_keep_neighbours_together(empty_cluster):
    cluster = empty_cluster.add("n1 n3", "--label", "switch=a").add(
        "n2", "--label", "switch=b,disk=ssd"
    )
    where = ["printenv", "COORD_NODE"]
    assert cluster.ok("launch", "--nodes", 3, *where).by_rank() == {0: ["n1"], 1: ["n3"], 2: ["n2"]}
    assert cluster.ok("launch", "--label", "disk=ssd", *where).by_rank() == {0: ["n2"]}
    assert (
        "n1: it lacks the label disk=ssd"
        in cluster.ok("launch", "--dry-run", "--label", "disk=ssd", *where).out
    )


def test_a_job_for_cards_never_becomes_a_cpu_job(empty_cluster, gpus):
    cluster = empty_cluster.add("cpu").add("gpu", env=gpus.env)
    cluster.agents["gpu"].kill()
    cluster.coordd.kill()
    cluster.coordd.start()
    cluster.await_nodes("cpu", "READY")
    result = cluster.run("launch", "true")
    assert result.code == 125 and "gpu: it is disconnected" in result.err


def test_a_card_that_drops_out_does_not_shrink_the_job_silently(empty_cluster, gpus, tmp):
    cluster = empty_cluster.add("gpu", env=gpus.env)
    gpus.set("forbidden=3")
    wait_until(lambda: free_cards(cluster) == 7, "it is noticed")
    assert "card 3 is unusable" in cluster.run("launch", "true").err
    assert "runs without some cards" in Client(tmp, env=gpus.env).ok("launch", "true").err


def test_a_hung_driver_does_not_hold_up_cpu_jobs(empty_cluster, gpus, tmp):
    gpus.set("driver=hang")
    empty_cluster.start_agent("gpu", "--name", "gpu", "--allow-root", env=gpus.env)
    empty_cluster.await_nodes("gpu", "DISCOVERING")
    for client in (Client(tmp, env=gpus.env), empty_cluster):
        client.ok("launch", "--cards", "none", "true")
    assert "not known yet" in empty_cluster.run("launch", "true").err


def test_a_forced_stop_frees_cards_only_once_their_ranks_are_gone(empty_cluster, gpus, pids):
    cluster = empty_cluster.add("gpu", env=gpus.env)
    job = cluster.detach(
        "--ranks", 1, "--grace", "1h", "sh", "-c", f"trap '' TERM; touch {pids}/$$; sleep 300"
    )
    [rank] = read_pids(pids, 1)
    cluster.agents["gpu"].kill()
    cluster.ok("stop", "--force", job)
    cluster.agents["gpu"].start()
    cluster.ok("launch", "--wait", "test", "!", "-e", f"/proc/{rank}")


def test_ray_gets_indexes_and_all_cards_of_its_node(gpus, tmp):
    plan = (
        Client(tmp, env=gpus.env)
        .ok("launch", "--dry-run", "--framework", "ray", "--cards", "2-3", "true")
        .out
    )
    assert "CUDA_VISIBLE_DEVICES=2,3\n" in plan and "CUDA_DEVICE_ORDER=PCI_BUS_ID" in plan
