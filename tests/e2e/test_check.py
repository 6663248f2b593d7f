"""coordctl check: on cards through the stand-ins, and on hosts with real Gloo and real faults."""
import json
import os
import re
import signal
import threading
from pathlib import Path

import pytest

from harness.cards import Cards
from harness.cluster import Cluster, finish
from harness.mpi import build_sum
from harness.processes import name_of, wait_until

SMALL = ["--max-bytes", "4K", "--iterations", "1"]
# Only for tests in which something hangs for good: a slow machine must not make others fail.
HASTY = [*SMALL, "--timeout", "3s"]
# Tests that pass take a steady time, so that none is retested for its speed.
STEADY = "call_ms=50"


def add_host(cluster, name, settings="", kind="nvidia"):
    cards = Cards(cluster.directory / f"{name}.cards", kind, f"host={name[1:]} {STEADY} {settings}")
    cluster.add(name, env=cards.env)
    return cards


def check(client, *words, code=1, **options):
    result = client.run("check", "-o", "json", *words, **options)
    assert result.code == code, result
    return json.loads(result.out)


def findings(report):
    return [
        " ".join(
            [f["verdict"].removeprefix("VERDICT_"), f["kind"].removeprefix("FINDING_KIND_")]
            + ([f"{card['node']}:{card['index']}" for card in f["cards"]] or f["nodes"])
        )
        for f in report["findings"]
    ]


def good(report):
    return {place["node"]: place["cards"] for place in report["good"]}


def excluded(client):
    nodes = json.loads(client.run("topo", "-o", "json").out)["nodes"]
    return [node["name"] for node in nodes if node["excluded"]] + [
        f"{node['name']}:{card['index']}"
        for node in nodes
        for card in node["cards"]
        if card["excluded"]
    ]


def probes_of(pids):
    return [pid for pid in pids if name_of(pid) == "coord-probe"]


def test_a_dead_card_0_is_named_quarantined_avoided_and_released(empty_cluster, tmp):
    cluster = empty_cluster
    cards = add_host(cluster, "n1", "cards=8 dead=0")
    result = cluster.run("check", *SMALL, "--log", tmp / "log")
    assert result.code == 1, result
    card = json.loads(cluster.run("topo", "-o", "json").out)["nodes"][0]["cards"][0]
    row = ["1", "dead", "card", "n1", "0", card["bus_id"], card["serial"], card["uuid"]]
    assert row in [line.split() for line in result.out.splitlines()]
    for words in ["n1 card 0 had an error on its card", "=> quarantined", "cards 1-7", "libnccl"]:
        assert words in result.out
    assert "round 1: 8 tests alone" in result.err
    log = (tmp / "log").read_text()
    assert "n1 cards 1-7: passed" in log and "[n1 card 0] " in log and log.endswith(result.out)

    cluster.coordd.kill()
    cluster.coordd.start()
    cluster.await_nodes("n1", "READY")
    assert excluded(cluster) == ["n1:0"]
    plan = cluster.json("launch", "--dry-run", "--ranks-per-node", 7, "true")["job"]["plan"]
    assert [rank["cards"] for rank in plan["nodes"][0]["ranks"]] == [[i] for i in range(1, 8)]

    cards.set(f"host=1 cards=8 {STEADY}")
    unnamed = check(cluster, *SMALL, "--level", "quick", code=0)
    assert unnamed["skipped"][0]["text"].startswith("it is quarantined: dead in a check")
    (release,) = check(cluster, *SMALL, "--hosts", "n1", "--cards", "0-1", code=0)["releasable"]
    assert excluded(cluster) == ["n1:0"]
    cluster.ok(*release["text"].split()[1:])
    assert excluded(cluster) == []


@pytest.mark.parametrize(
    "kind, settings, expected",
    [
        ("nvidia", "cards=4 wrong=2", "WRONG CARD n1:2"),
        ("nvidia", "cards=4 stuck=1", "HANGING CARD n1:1"),
        ("nvidia", "cards=4 slow=3 slow_ms=400", "SLOW CARD n1:3"),
        ("nvidia", "cards=4 cut=0:1", "HANGING LINK n1:0 n1:1"),
        ("ascend", "family=910A ids=1-4 dead=2", "DEAD CARD n1:2"),
    ],
)
def test_each_kind_of_fault_gets_its_verdict(empty_cluster, kind, settings, expected):
    add_host(empty_cluster, "n1", settings, kind)
    report = check(empty_cluster, *(HASTY if "HANGING" in expected else SMALL))
    assert findings(report) == [expected]
    assert {test["id"] for test in report["tests"]} == set(report["findings"][0]["tests"])


def test_only_an_admin_retests_what_is_kept_out(empty_cluster):
    add_host(empty_cluster, "n1", "cards=2")
    empty_cluster.ok("drain", "n1", "--cards", "1", "--reason", "fan swap")
    words = [*SMALL, "--level", "quick", "--hosts", "n1"]
    report = check(empty_cluster.user("ann"), *words, code=0)
    assert good(report) == {"n1": [0]} and "fan swap" in report["skipped"][0]["text"]
    assert good(check(empty_cluster, *words, code=0)) == {"n1": [0, 1]}


def test_a_flaky_card_is_found_at_full(empty_cluster):
    add_host(empty_cluster, "n1", "cards=4 flaky=1 flaky_pattern=0001")
    report = check(empty_cluster, *SMALL, "--level", "full")
    assert findings(report) == ["FLAKY CARD n1:1"]
    assert len(report["bandwidths"]) == 6


def test_other_hosts_lend_partners_to_a_host_with_too_few(empty_cluster):
    for name, fault in [("n1", "dead=1"), ("n2", ""), ("n3", "")]:
        add_host(empty_cluster, name, f"cards=2 {fault}", "ascend")
    report = check(empty_cluster, *SMALL)
    assert findings(report) == ["DEAD CARD n1:1"]
    assert good(report) == {"n1": [0], "n2": [0, 1], "n3": [0, 1]}


def test_one_check_quarantines_only_so_many(empty_cluster):
    add_host(empty_cluster, "n1", "cards=6 wrong_alone=0-4")
    report = check(empty_cluster, *SMALL, "--level", "quick")
    assert findings(report) == [f"WRONG CARD n1:{index}" for index in range(5)]
    assert excluded(empty_cluster) == [f"n1:{index}" for index in range(4)]
    assert "at most 4 cards" in report["findings"][4]["action"]


def test_what_the_caller_chooses_can_quarantine_nothing(empty_cluster, tmp):
    cluster = empty_cluster
    cards = add_host(cluster, "n1", "cards=2 wrong_alone=1")
    variables = "".join(f"  {name}: {value}\n" for name, value in cards.env.items())
    (tmp / "job.yaml").write_text(f"command: train.py\nnodes: 8\nenv:\n{variables}")
    for words, why in [
        ([*SMALL, *(f"--env={name}={value}" for name, value in cards.env.items())], "only report"),
        ([*SMALL, "-f", "job.yaml"], "only report"),
        (["--max-bytes", "4K", "--iterations", "11"], "larger than the default"),
    ]:
        (finding,) = check(cluster, "--level", "quick", *words)["findings"]
        assert finding["verdict"] == "VERDICT_WRONG" and why in finding["action"]
    cluster.run("check", *SMALL, "--timeout", "1ms", "--cards", "0")
    add_host(cluster, "n2", "cards=3 stuck=0")
    report = json.loads(
        cluster.run("check", "-o", "json", *SMALL, "--hosts", "n2", "--timeout", "1.5s").out
    )
    assert report["findings"] and excluded(cluster) == []


@pytest.mark.parametrize("command", ["check", "bench"])
def test_the_hosts_may_come_from_a_host_file(cluster, tmp, command):
    (tmp / "hosts").write_text("n2\n")
    report = cluster.ok(command, "-o", "json", "--hostfile", tmp / "hosts", *SMALL).out
    assert '"n2"' in report and '"n1"' not in report
    both = cluster.run(command, "--hosts", "n1", "--hostfile", tmp / "hosts", *SMALL)
    assert both.code == 2 and "--hostfile: it cannot go with --hosts" in both.err, both


def test_a_test_of_ones_own_takes_the_probes_place(empty_cluster):
    add_host(empty_cluster, "n1", "cards=4")
    script = 'test "$WORLD_SIZE$COORD_CARDS" != 22 || { echo "no luck"; exit 3; }'
    report = check(empty_cluster, "--", "sh", "-c", script)
    assert findings(report) == ["DEAD CARD n1:2"] and excluded(empty_cluster) == []
    assert "[n1 card 2] no luck\n" in {test["output"] for test in report["tests"]}
    report = check(empty_cluster, "--level", "quick", "--", "/no/such/test", code=2)
    assert findings(report) == ["ENVIRONMENT GROUP n1:0 n1:1 n1:2 n1:3"]


def test_a_test_of_ones_own_starts_here_and_not_beside_the_job_file(local, tmp):
    (tmp / "job/bin").mkdir(parents=True)
    (tmp / "job/job.yaml").write_text("command: bin/python a.py\nenv:\n  SITE: ${site_packages}\n")
    for name, line in ("job/bin/python", "printf /site >&3"), ("test", 'echo "$SITE" >seen'):
        (tmp / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp / name).chmod(0o755)
    local.ok("check", "--cards", "none", "-f", "job/job.yaml", "--", "./test")
    assert (tmp / "seen").read_text() == "/site\n"


def test_a_test_of_ones_own_may_use_mpi_and_print_the_table_of_nccl_tests(empty_cluster, tmp):
    add_host(empty_cluster, "n1", "cards=4")
    (tmp / "perf").write_text(
        f"""{build_sum("mpich", tmp)} $WORLD_SIZE || exit
        case $CUDA_VISIBLE_DEVICES in *GPU-00000001*) speed=20.00;; *) speed=90.00;; esac
        echo '#  size  count  type  redop  root  time algbw busbw #wrong  time algbw busbw #wrong'
        echo "1048576 262144 float sum -1  11.6 $speed $speed 0  11.6 $speed $speed 0"
        echo '# Out of bounds values : 0 OK'
        echo "# Avg bus bandwidth    : $speed"
        """
    )
    report = check(empty_cluster, "--framework", "mpi", "--", "sh", "perf")
    assert findings(report) == ["SLOW CARD n1:1"]
    assert "22% of its peers'" in report["findings"][0]["summary"]


def test_a_host_that_is_lost_under_test_is_named_and_no_other(four_hosts, network, pids):
    script = f'test "$COORD_NODE$WORLD_SIZE" != h32 || {{ touch {pids}/$$; exec sleep 600; }}'
    process = four_hosts.start("check", "-o", "json", "--timeout", "3s", "--", "sh", "-c", script)
    wait_until(lambda: list(pids.iterdir()), "h3 is in a pair")
    four_hosts.agents["h3"].close()
    report = json.loads(finish(process).out)
    assert findings(report) == ["UNHEALTHY NODE h3"] and list(good(report)) == ["h1", "h2", "h4"]


def test_a_host_without_room_for_shared_memory_is_not_called_dead(empty_cluster):
    add_host(empty_cluster, "n1", "cards=2 shm_full=1")
    add_host(empty_cluster, "n2", "cards=1")
    report = check(empty_cluster, *SMALL, "--level", "quick", code=2)
    assert findings(report) == ["ENVIRONMENT GROUP n1:0 n1:1"] and excluded(empty_cluster) == []


def test_a_card_that_takes_over_a_faulty_ones_index_is_not_quarantined(tmp):
    with Cluster(tmp, "--node-timeout", "4s") as cluster:
        cards = add_host(cluster, "n1", "cards=2 wrong_alone=0")
        add_host(cluster, "n2", "cards=2 stuck=0", "ascend")  # It keeps the check going.
        process = cluster.start("check", "-o", "json", *SMALL)
        assert any(b"round 3" in line for line in process.stderr)
        cluster.agents["n1"].kill()
        cluster.await_nodes("n1", "DISCONNECTED")
        cards.set("host=1 cards=2 ids=1")
        cluster.agents["n1"].start()
        cluster.await_nodes("n1", "READY")
        cluster.agents["n2"].close()
        report = json.loads(finish(process).out)
        assert findings(report)[0] == "WRONG CARD n1:0" and excluded(cluster) == []


def test_a_missing_library_is_named_before_any_test(empty_cluster):
    add_host(empty_cluster, "n1", "cards=2", "ascend-tools")
    report = check(empty_cluster, code=2)
    assert findings(report) == ["ENVIRONMENT NODE n1"] and report["rounds"] == 0
    assert "libascendcl.so" in report["findings"][0]["summary"]


def test_cards_that_are_held_lost_or_in_mig_mode_are_left_alone(empty_cluster):
    add_host(empty_cluster, "n1", f"cards=6 dead=0-3 processes=1:{os.getpid()} mig=2 lost=3")
    empty_cluster.detach("--cards", "0", "sleep", "600")
    report = check(empty_cluster, *SMALL)
    assert findings(report) == ["UNHEALTHY CARD n1:3"] and good(report) == {"n1": [4, 5]}
    why = {remark["where"]["cards"][0]: remark["text"] for remark in report["skipped"]}
    assert "job 1" in why[0] and "in use" in why[1] and "MIG" in why[2]
    result = empty_cluster.run("check", "--cards", "0")
    assert result.code == 2 and "nothing to test" in result.err


def test_a_check_holds_its_cards_until_its_caller_leaves(empty_cluster, pids):
    add_host(empty_cluster, "n1", "cards=2")
    process = empty_cluster.start("check", "--", "sh", "-c", f"touch {pids}/$$; exec sleep 600")
    wait_until(lambda: len(list(pids.iterdir())) == 2, "both tests run")
    assert "held by" in empty_cluster.run("launch", "true").err
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    empty_cluster.ok("launch", "--wait", "true")
    assert not any(Path("/proc", pid.name).exists() for pid in pids.iterdir())


def test_earlier_reports_stay_until_there_are_new_ones(local, tmp, pids):
    page, log, old = tmp / "page.html", tmp / "log", "old" * 100_000
    page.write_text(old)
    log.write_text(old)
    words = ["check", "--cards", "none", "--html", page, "--log", log]
    for slip in ["--framework", "mpi"], ["--hosts", "n9"], ["--html", "new.html", "--hosts", "n9"]:
        assert local.run(*words, *slip).code == 2
        assert [page.read_text(), log.read_text()].count(old) == 2
    assert not (tmp / "new.html").exists()

    process = local.start(*words, "--", "sh", "-c", f"touch {pids}/$$; exec sleep 600")
    wait_until(lambda: list(pids.iterdir()), "the test runs")
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130 and page.stat().st_size == len(old)

    local.ok(*words, "--", "true")
    assert "<html" in page.read_text() and "oldold" not in page.read_text() + log.read_text()


def test_nothing_outlives_an_interrupted_check_without_a_cluster(local, pids):
    test = ["sh", "-c", f"touch {pids}/$$; exec sleep 600"]
    process = local.start("check", "--cards", "none", "--", *test)
    (pid,) = wait_until(lambda: list(pids.iterdir()), "the test runs")
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    wait_until(lambda: not Path("/proc", pid.name).exists(), "the test has ended")


def test_without_a_cluster_it_checks_this_host(local, tmp):
    cards = Cards(tmp / "cards", "nvidia", f"cards=3 buses=e1,e2,e3 host=77 dead=2 {STEADY}")
    (finding,) = check(local, *SMALL, env=cards.env)["findings"]
    assert [card["index"] for card in finding["cards"]] == [2] and finding["quarantined"]
    assert "quarantined" in local.run("launch", "true", env=cards.env).err


@pytest.mark.parametrize(
    "words, message",
    [
        (["--level", "deep"], "is not quick, standard or full"),
        (["--hosts", "n9"], "there is no node named n9"),
        (["gpu01", "--level", "full"], "it does not take the argument 'gpu01'"),
        (["--timeout", "2d"], "at most a day"),
        (["--framework", "mpi"], "is for a test of your own"),
        (["--iterations", "2", "--", "true"], "give your test its own"),
        (["--html", "/no/such/page.html"], "/no/such/page.html"),
    ],
)
def test_misuse_is_refused(local, words, message):
    result = local.run("check", *words)
    assert result.code == 2 and message in result.err, result


def drop_traffic(host, *peers):
    addresses = ", ".join(peer.address for peer in peers)
    chain = f"chain in {{ type filter hook input priority 0; ip saddr {{ {addresses} }} drop; }}"
    host.run("nft", "-f", "-", stdin=f"table ip cut {{\n{chain}\n}}\n".encode())


def test_sound_hosts_pass(four_hosts):
    report = check(four_hosts, code=0)
    assert good(report) == {"h1": [], "h2": [], "h3": [], "h4": []}
    assert report["libraries"][0]["library"]["name"] == "Gloo"


def test_a_cut_link_is_named(four_hosts, network):
    drop_traffic(network.hosts[0], network.hosts[2])
    assert findings(check(four_hosts, *HASTY)) == ["HANGING LINK h1 h3"]
    assert excluded(four_hosts) == []


def test_a_host_that_is_cut_off_from_its_peers_is_named_over_ssh(over_ssh, network):
    h1, h2, h3, h4 = network.hosts
    drop_traffic(h2, h1, h3, h4)
    report = check(over_ssh, *over_ssh.way, "--hosts", "h[1-4]", *HASTY)
    assert findings(report) == ["HANGING NODE h2"]


def test_a_host_whose_workers_freeze_is_named(four_hosts, network):
    frozen = network.hosts[3]
    done = threading.Event()

    def freeze():
        while not done.wait(0.01):
            for pid in probes_of(frozen.pids()):
                try:
                    variables = Path(f"/proc/{pid}/environ").read_bytes()  # Empty early in an exec.
                    if re.search(rb"\0WORLD_SIZE=[2-4]\0", variables):
                        os.kill(pid, signal.SIGSTOP)
                except OSError:
                    continue

    # Its tests take long enough to be caught.
    frozen.run(*"tc qdisc add dev eth0 root tbf rate 200kbit burst 2k latency 5s".split())
    thread = threading.Thread(target=freeze)
    thread.start()
    try:
        report = check(four_hosts, "--max-bytes", "64K", "--iterations", "1", "--timeout", "3s")
    finally:
        done.set()
        thread.join()
    assert findings(report) == ["HANGING NODE h4"]
    assert ", h4 fell silent" in report["findings"][0]["summary"]
    assert probes_of(frozen.pids()) == []


def test_a_slow_host_is_named(four_hosts, network):
    network.hosts[1].run(*"tc qdisc add dev eth0 root tbf rate 8mbit burst 8k latency 5s".split())
    report = check(four_hosts, "-b", "512K", "--max-bytes", "512K", "--iterations", "1")
    assert findings(report) == ["SLOW NODE h2"] and excluded(four_hosts) == []


def test_what_a_user_can_make_an_agent_run_is_limited(empty_cluster):
    user = empty_cluster.user("nobody")
    empty_cluster.add("n1")
    for flag in ["--max-bytes", "--min-bytes"]:
        assert "only an admin may go past 64" in user.run("check", flag, "1G").err
    script = ["sh", "-c", "sleep 300"]
    checks = [user.start("check", "--", *script, cwd="/") for _ in range(16)]
    for process in checks:
        assert b"testing 1 host" in process.stderr.readline()
    assert "at most 16 checks" in user.run("check", *SMALL).err
    check(empty_cluster, *SMALL, code=0)
    for process in checks:
        process.terminate()
    wait_until(lambda: user.run("check", *SMALL).code == 0, "there is room for another")
