"""Setting a cluster up, and the mistakes that people make doing it."""
import socket
import subprocess

import pytest

from harness.cluster import Client, Cluster, Daemon
from harness.hosts import Loopback


def refusal(daemon):
    assert daemon.await_exit() == 2
    return daemon.log


def test_a_token_from_another_cluster_is_refused(empty_cluster, tmp):
    with Cluster(tmp / "other") as other:
        log = refusal(empty_cluster.start_agent("a", "--token-file", other.token))
    assert empty_cluster.address in log and "not the coordinator that issued this token" in log


def test_a_wrong_or_damaged_token_is_refused(empty_cluster, tmp):
    prefix, secret, authority = empty_cluster.token.read_text().split(".")
    for name, token, message in [
        (
            "wrong",
            f"{prefix}.{secret[::-1]}.{authority}",
            f"cannot join {empty_cluster.address}: the join token is wrong",
        ),
        ("short", f"{prefix}.{secret}.{authority[:100]}", "cut short"),
        ("other", "hello", "holds no join token"),
    ]:
        (tmp / "token").write_text(token)
        assert message in refusal(empty_cluster.start_agent(name, "--token-file", tmp / "token"))
    assert empty_cluster.json("nodes")["nodes"] == []


def test_files_may_be_saved_on_windows_or_pasted_from_a_terminal(empty_cluster, tmp):
    def resaved(text):
        return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()

    (tmp / "token").write_bytes(resaved("$ cat join-token\n\n  " + empty_cluster.token.read_text()))
    (tmp / "agent.conf").write_bytes(
        resaved(f"name = from-file\n\n# The token\ntoken_file = {tmp}/token\n")
    )
    agent = Daemon(
        "coord-agent",
        tmp / "a",
        ["--config", tmp / "agent.conf"],
        Loopback(),
        {"COORD_AGENT_JOIN": empty_cluster.address},
    )
    empty_cluster.await_nodes("from-file", "READY")
    agent.close()

    config = tmp / "home/.config/coord/config.yaml"
    config.parent.mkdir(parents=True)
    config.write_bytes(resaved((empty_cluster.coordd.state / "admin.yaml").read_text()))
    assert "from-file" in Client(tmp).ok("nodes").out
    assert "from-file" not in Client(tmp).ok("--local", "nodes").out


def test_a_token_cannot_take_over_a_name_until_an_admin_frees_it(cluster):
    assert "n1 has already joined" in refusal(cluster.start_agent("thief", "--name", "n1"))
    assert "is connected" in cluster.run("nodes", "--remove", "n1").err
    original = cluster.agents["n1"]
    original.kill()
    cluster.await_nodes("n1", "DISCONNECTED")
    assert "n1 has already joined" in refusal(cluster.start_agent("thief", "--name", "n1"))

    cluster.ok("nodes", "--remove", "n1")
    cluster.start_agent("successor", "--name", "n1")
    cluster.await_nodes("n1", "READY")
    original.start()
    assert "has been removed" in refusal(original)


def test_a_copied_state_directory_does_not_unseat_the_original(cluster, tmp):
    subprocess.run(["cp", "-a", cluster.agents["n1"].state, tmp / "copy"], check=True)
    cluster.start_agent("copy").await_log("another agent is connected as n1")
    cluster.ok("launch", "--hosts", "n1", "true")
    assert list(tmp.glob("copy/tasks/1-*")) == [] and list(tmp.glob("n1/tasks/1-*"))


def test_an_agent_waits_for_its_coordinator(empty_cluster):
    empty_cluster.coordd.kill()
    empty_cluster.start_agent("a", "--name", "a").await_log(
        f"{empty_cluster.address}: Connection refused"
    )
    empty_cluster.coordd.start()
    empty_cluster.await_nodes("a", "READY")


@pytest.mark.parametrize(
    "address", ["host:port", "host:70000", "http://host:1", "1.2.3:4", ":1", "::1"]
)
def test_a_malformed_address_is_refused(empty_cluster, address):
    assert f"'{address}' is not an address" in refusal(
        empty_cluster.start_agent("a", "--join", address)
    )


def test_an_unreachable_coordinator_is_named_with_the_cause(empty_cluster):
    empty_cluster.coordd.kill()
    result = empty_cluster.run("launch", "true")
    assert result.code == 125 and f"{empty_cluster.address}: Connection refused" in result.err
    assert empty_cluster.run("nodes").code == 2

    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        result = empty_cluster.run("nodes", env={"COORD_COORDINATOR": address})
    assert f"{address}: it does not answer" in result.err


def test_a_bad_config_is_never_taken_to_mean_this_host(local, tmp):
    (tmp / "bad.yaml").write_text("coordinater: a:1\n")
    pem = '"\\n-----END "'
    (tmp / "nowhere.yaml").write_text(f"coordinator:\nca: {pem}\ncertificate: {pem}\nkey: {pem}\n")
    for name, message in [
        ("none.yaml", "No such file"),
        ("nowhere.yaml", "'coordinator' is missing"),
        ("bad.yaml", "line 1: unknown or repeated key 'coordinater'"),
    ]:
        result = local.run("--config", name, "launch", "true")
        assert result.code == 125 and name in result.err and message in result.err
