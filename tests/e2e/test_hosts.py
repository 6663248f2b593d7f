"""Across hosts: network namespaces whose names do not resolve, each with a docker0."""
import shutil

from harness.cluster import Client, Cluster, finish
from harness.processes import PYTHON

SHOW = ["sh", "-c", "echo $MASTER_ADDR $COORD_NODE_ADDRESS $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME"]


def test_ranks_get_ip_addresses_and_the_interface_that_reaches_their_peers(four_hosts):
    assert four_hosts.ok("launch", "--hosts", "h3,h1", *SHOW).by_rank() == {
        0: ["10.77.0.4 10.77.0.4 eth0 =eth0"],
        1: ["10.77.0.4 10.77.0.2 eth0 =eth0"],
    }


def test_the_job_overrides_the_agent_which_overrides_the_route(network, tmp):
    for number, host in enumerate(network.hosts, 1):
        host.ip(
            "link add ib0 type bridge", f"addr add 10.78.0.{number}/24 dev ib0", "link set ib0 up"
        )
    with Cluster(tmp, host=network.head) as cluster:
        cluster.add_hosts(network.hosts[:2], "--interface", "10.78.0.0/24")
        assert cluster.ok("launch", "-N", 2, *SHOW).by_rank()[1] == ["10.78.0.1 10.78.0.2 ib0 =ib0"]
        assert cluster.ok("launch", "-N", 2, "--interface", "eth0", *SHOW).by_rank()[1] == [
            "10.77.0.2 10.77.0.3 eth0 =eth0"
        ]
        result = cluster.run("launch", "--interface", "10.79.0.0/16", "true")
        assert result.code == 125 and "h1: no interface matches '10.79.0.0/16'" in result.err
        agent = cluster.start_agent("h3", "--interface", "ib9", host=network.hosts[2])
        assert agent.await_exit() == 2 and "no interface matches 'ib9'" in agent.log


def test_an_agent_that_joined_over_loopback_is_given_its_real_address(network, tmp):
    with Cluster(tmp, host=network.head) as cluster:
        cluster.coordd.close()
        cluster.coordd.arguments += [
            "--listen",
            "0.0.0.0:7410",
            "--advertise",
            network.head.address,
        ]
        cluster.coordd.start()
        cluster.add("h0", "--join", "localhost", host=network.head)
        cluster.add("h1", "--join", network.head.address, host=network.hosts[0])
        assert cluster.ok("launch", "-N", 2, *SHOW).by_rank()[0] == [
            "10.77.0.1 10.77.0.1 eth0 =eth0"
        ]


def test_a_job_runs_from_a_client_that_shares_no_files(four_hosts, network, tmp):
    laptop, home = network.head, tmp / "laptop"
    home.mkdir()
    laptop.run("mount", "-t", "tmpfs", "none", home)
    inside = f"/proc/{laptop.pid}/root{home}"
    shutil.copy(four_hosts.coordd.state / "admin.yaml", inside)
    laptop.run(
        "sh",
        "-c",
        f"mkdir {home}/code; echo 'import os; print(os.getenv(\"MINE\"))' > {home}/code/main.py",
    )
    client = Client(home / "code", home / "admin.yaml", laptop, {"MINE": "1"})

    lost = client.run("launch", "-N", 4, PYTHON, "main.py")
    assert (
        lost.code == 125 and "cannot enter the directory" in lost.cause and "--upload" in lost.cause
    )
    shipped = client.ok(
        "launch", "-N", 4, "--upload", ".", "--no-inherit-env", "python3", "main.py"
    )
    assert shipped.by_rank() == dict.fromkeys(range(4), ["None"])


def test_a_partition_loses_no_output(network, tmp):
    with Cluster(tmp, "--node-timeout", "2s", host=network.head) as cluster:
        script = "echo one; until [ -e go ]; do sleep 0.01; done; echo two"
        launch = cluster.add_hosts(network.hosts[:1]).start("launch", "sh", "-c", script)
        assert launch.stdout.readline() == b"[0] one\n"
        network.set_plugged_in(network.hosts[0], False)
        (tmp / "go").touch()
        cluster.await_state(1, "LOST")
        network.set_plugged_in(network.hosts[0], True)
        result = finish(launch)
        assert (result.code, result.out) == (0, "[0] two\n") and "node h1 is silent" in result.err
