"""Cards that Kubernetes has given to pods. The kubelet and the cards are stand-ins."""
from contextlib import closing

import pytest

from harness.cards import Cards
from harness.kubelet import Kubelet, claim, devices, pod
from harness.processes import wait_until


def uuid(card):
    return f"GPU-{card:08x}-0000-0000-0000-{0:012x}"


@pytest.fixture
def kubelet(tmp):
    with closing(Kubelet(tmp / "kubelet.sock")) as stand_in:
        yield stand_in


def add_node(cluster, kubelet, vendor, *arguments):
    cards = Cards(cluster.directory / "cards", vendor, "cards=4")
    cluster.add("n1", "--kubelet-socket", kubelet.socket, *arguments, env=cards.env)
    cluster.agents["n1"].await_log("the kubelet answers")


def await_holders(cluster, expected):
    def holders():
        return [card["holder"] for card in cluster.json("topo")["nodes"][0]["cards"]]

    wait_until(lambda: holders() == expected, f"the holders are {expected}")


def test_jobs_get_only_the_gpus_that_no_other_pod_holds(empty_cluster, kubelet):
    cluster = empty_cluster
    kubelet.pods = [
        pod("ml/whole", devices("nvidia.com/gpu", uuid(0))),
        pod("ml/share", devices("example.com/renamed", uuid(2) + "::5")),
        pod("ml/nic", devices("nvidia.com/hostdev", "0000:3b:00.1")),
        pod("ml/mig", devices("nvidia.com/gpu", "MIG-0000")),
        pod("coord/agent", devices("nvidia.com/gpu", uuid(1))),
    ]
    add_node(cluster, kubelet, "nvidia", "--kubelet-own-pod", "coord/agent")
    await_holders(cluster, ["pod ml/whole", "", "pod ml/share", ""])
    ranks = cluster.ok("launch", "--ranks-per-node", 2, "printenv", "COORD_CARDS").by_rank()
    assert ranks == {0: ["1"], 1: ["3"]}
    refused = cluster.run("launch", "true")
    assert refused.code == 125 and "card 0 is held by pod ml/whole" in refused.err

    waiting = cluster.start("launch", "--wait", "true")
    kubelet.pods = []
    assert waiting.wait(timeout=60) == 0

    kubelet.pods = [pod("ml/dra", claim("gpu.nvidia.com", "gpu-1"))]
    await_holders(cluster, ["pod ml/dra, whose 'gpu-1' may be any card"] * 4)


def test_ascend_ids_name_chips_and_an_unknown_form_holds_all(empty_cluster, kubelet):
    kubelet.pods = [
        pod("ml/chip", devices("huawei.com/Ascend910", "Ascend910-3")),
        pod("ml/part", devices("huawei.com/Ascend910-2c", "Ascend910-2c-100-1")),
        pod("ml/new", devices("huawei.com/npu", "npu-0")),
    ]
    add_node(empty_cluster, kubelet, "ascend")
    await_holders(empty_cluster, ["pod ml/new", "pod ml/part", "", "pod ml/chip"])
    kubelet.pods[1:] = [pod("ml/cores", devices("huawei.com/npu-core", "npu-core-2"))]
    unsure = "pod ml/cores, whose 'npu-core-2' may be any card"
    await_holders(empty_cluster, [unsure] * 3 + ["pod ml/chip"])


def test_one_card_can_count_as_all(empty_cluster, kubelet):
    kubelet.pods = [pod("ml/chip", devices("huawei.com/Ascend910", "Ascend910-3"))]
    add_node(empty_cluster, kubelet, "ascend", "--kubelet-whole-node")
    await_holders(empty_cluster, ["pod ml/chip, whose 'Ascend910-3' may be any card"] * 4)


@pytest.mark.parametrize("failure", ["gone", "hung"])
def test_no_card_is_handed_out_while_the_kubelet_is_away(empty_cluster, kubelet, failure):
    cluster = empty_cluster
    add_node(cluster, kubelet, "nvidia")
    running = cluster.detach("--wait", "--ranks-per-node", 1, "sleep", 300)
    kubelet.close() if failure == "gone" else kubelet.awake.clear()
    cluster.agents["n1"].await_log("warning: no card is handed out")
    wait_until(lambda: cluster.json("nodes")["nodes"][0]["free_cards"] == 0, "no card is free")
    refused = cluster.run("launch", "--ranks-per-node", 1, "true")
    assert refused.code == 125 and f"the kubelet at {kubelet.socket}" in refused.err
    cluster.ok("launch", "--cards", "none", "true")

    kubelet.start() if failure == "gone" else kubelet.awake.set()
    cluster.ok("launch", "--wait", "--ranks-per-node", 3, "true")
    assert cluster.state(running) == "RUNNING"
