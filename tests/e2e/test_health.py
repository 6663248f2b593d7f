"""Passive health, quarantine and drains. Cards are stand-ins, and log lines here are made up."""
import json
import subprocess
import time

import pytest

from harness.cards import Cards
from harness.cluster import Client, Cluster, finish
from harness.processes import ROOT, wait_until

SAMPLES = ROOT.parent / "shared/data"
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="needs ../shared/data")
SILENT = {"driver", "lost"}  # The codes of a card that does not answer.


def health(client, *words):
    result = client.run("health", "-o", "json", *words)
    assert result.code in (0, 1), result
    return {**json.loads(result.out), "code": result.code}


def problems(client, *words):
    return [problem for node in health(client, *words)["nodes"] for problem in node["problems"]]


def brief(problem):
    card = problem.get("card", {}).get("index")
    return card, problem["code"], problem["severity"].removeprefix("SEVERITY_")


def await_problems(client, *wanted):
    """Returns the problems, once these are all but those that are over."""
    seen = []
    # A card that goes between its sample and the reading of its health has this warning too.
    unread = [(card, "health-unread", "WARNING") for card, code, _ in wanted if code in SILENT]

    def reached():
        current = [one for one in problems(client) if not one["summary"].startswith("over now")]
        seen[:] = [one for one in current if brief(one) not in unread]
        return sorted(map(brief, seen), key=str) == sorted(wanted, key=str)

    try:
        wait_until(reached, f"the problems are {wanted}")
    except AssertionError as error:
        raise AssertionError(f"{error}: {seen}") from None
    return seen


def kept_out(client):
    return [
        (one["node"], one.get("card", {}).get("index"), one["kind"].split("_")[-1])
        for one in health(client)["exclusions"]
    ]


def cards_of_a_job(client, ranks, *flags):
    ranks = client.ok("launch", "--ranks", ranks, *flags, "printenv", "COORD_CARDS").by_rank()
    return sorted(int(card) for [card] in ranks.values())


class Node:
    def __init__(self, cluster, kind="nvidia", settings="cards=4", name="n1", flags=(), log=""):
        self.cluster, self.name, self._settings = cluster, name, settings
        self.cards = Cards(cluster.directory / f"{name}-cards", kind, settings)
        self.log = cluster.directory / f"{name}-kern"
        self.log.write_text(log)
        flags = ["--kernel-log", self.log, "--health-interval", "200ms", *flags]
        cluster.add(name, *flags, env=self.cards.env)

    def set(self, settings):
        self.cards.set(f"{self._settings} {settings}")

    def log_xid(self, card, xid):
        with self.log.open("a") as log:
            log.write(f"[{time.monotonic():.6f}] NVRM: Xid (PCI:0000:a{card}:00): {xid}, text\n")

    def restart(self, settings=""):
        self.cluster.agents[self.name].kill()
        self.cluster.await_nodes(self.name, "DISCONNECTED")
        self.set(settings)
        self.cluster.agents[self.name].start()
        self.cluster.await_nodes(self.name, "READY")


def test_a_drain_keeps_new_jobs_off_outlives_a_restart_and_its_end_wakes_a_waiter(cluster):
    assert cluster.ok("drain", "n[1-2]", "--reason", "fan swap").out == "n1 drained\nn2 drained\n"
    cluster.coordd.kill()
    cluster.coordd.start()
    cluster.await_nodes("n1 n2", "READY")
    refused = cluster.run("launch", "true")
    assert refused.code == 125
    for text in (refused.err, cluster.ok("nodes").out, cluster.ok("topo").out):
        assert "drained by " in text and ": fan swap" in text
    assert "2 hosts alike" in cluster.ok("topo").out
    assert "fan swap" in cluster.ok("health").out and "fan swap" in cluster.ok("events").out

    waiting = cluster.start("launch", "--wait", "printenv", "COORD_NODE")
    assert b"waiting for room" in waiting.stderr.readline()
    cluster.ok("undrain", "n2")
    assert finish(waiting).by_rank() == {0: ["n2"]}


def test_drain_changes_all_or_nothing_and_spares_running_jobs(cluster):
    for words, why in [
        (["n1", "n9"], "no node named n9"),
        (["n1", "--cards", 0], "n1 shows no card 0"),
        (["n1", "--cards", ""], "--cards"),
    ]:
        for command in ("drain", "undrain"):
            refused = cluster.run(command, *words)
            assert refused.code == 2 and why in refused.err
    assert kept_out(cluster) == []
    assert "nothing of that" in cluster.ok("undrain", "n1").err

    job = cluster.detach("--hosts", "n1", "sleep", 300)
    cluster.await_state(job, "RUNNING")
    assert "jobs go on running on n1" in cluster.ok("drain", "n1", "n2", "--reason", "\x1b[2J").err
    assert cluster.state(job) == "RUNNING" and "\x1b" not in cluster.ok("health").out


def test_a_drain_holds_without_a_cluster(tmp):
    client = Client(tmp, env=Cards(tmp / "cards", "nvidia", "cards=3 buses=51,52,53").env)
    node = client.json("nodes")["nodes"][0]["name"]
    client.ok("drain", node, "--cards", "0-1")
    assert cards_of_a_job(client, 1) == [2]
    assert "undrain it with --cards" in client.ok("undrain", node).err
    client.ok("undrain", node, "--cards", "0-1")
    assert cards_of_a_job(client, 3) == [0, 1, 2]


def test_a_card_lost_under_a_job_without_a_cluster_is_blamed_and_quarantined(tmp):
    client = Client(tmp, env=Cards(tmp / "cards", "nvidia", "cards=2 buses=54,55").env)
    lose = "echo cards=2 buses=54,55 lost=1 > new; mv new cards; until [ -e go ]; do sleep .1; done"
    launch = client.start("launch", "--cards", 1, "sh", "-c", lose + "; exit 1")
    wait_until(lambda: kept_out(client), "the card is quarantined")
    (tmp / "go").touch()
    assert "card 1: the card is lost" in finish(launch).err
    (tmp / "cards").write_text("cards=2 buses=54,55")
    assert "card 1 is quarantined" in client.run("launch", "--cards", 1, "true").err


def test_a_hardware_xid_quarantines_its_card_and_a_programs_does_not(empty_cluster):
    cluster = empty_cluster
    node = Node(cluster)
    assert cluster.ok("health").out == "1 node, 4 cards: 0 faults, 0 warnings\n"
    for xid in (13, 31, 43):
        node.log_xid(0, xid)
    node.log_xid(2, 48)
    node.set("xids=2:48,3:95")
    notices = [(0, f"xid-{xid}", "NOTICE") for xid in (13, 31, 43)]
    found = await_problems(cluster, *notices, (2, "xid-48", "FAULT"), (3, "xid-95", "FAULT"))
    assert [problem["count"] for problem in found] == [1] * 5
    assert kept_out(cluster) == [("n1", 2, "QUARANTINE"), ("n1", 3, "QUARANTINE")]
    assert cards_of_a_job(cluster, 2) == [0, 1]
    report = cluster.run("health")
    assert report.code == 1
    for text in ("n1 card 2: Xid 48", "0000:a2:00.0, serial 0-2, GPU-00000002", " ago", "reset"):
        assert text in report.out
    topo = cluster.run("topo")
    assert topo.code == 1 and "card 2: quarantined: Xid 48" in topo.out


@pytest.mark.parametrize("stamp", ["[1.000000] ", ""])
def test_an_undrain_forgives_old_xids_but_not_new_ones(empty_cluster, stamp):
    cluster = empty_cluster
    node = Node(cluster, log=f"{stamp}NVRM: Xid (PCI:0000:a1:00): 119, text\n")
    assert kept_out(cluster) == [("n1", 1, "QUARANTINE")]
    assert "card 1 was quarantined: Xid 119" in cluster.ok("undrain", "n1", "--cards", 1).err
    cluster.coordd.kill()
    cluster.coordd.start()
    cluster.await_nodes("n1", "READY")
    node.restart()
    assert list(map(brief, problems(cluster))) == [(1, "xid-119", "NOTICE")]
    assert cards_of_a_job(cluster, 4) == [0, 1, 2, 3] and health(cluster)["code"] == 0
    node.log_xid(1, 119)
    wait_until(lambda: kept_out(cluster) == [("n1", 1, "QUARANTINE")], "it is quarantined again")


def test_an_earlier_boots_xids_do_not_count_and_an_unreadable_log_is_said(empty_cluster):
    xid = "NVRM: Xid (PCI:0000:a1:00): 79, text\n"
    log = f"{xid}[    0.000000] Linux version 6.1\n2001-01-01T00:00:00Z h kernel: {xid}"
    node = Node(empty_cluster, log=f"{log}[999999999.000000] {xid}")
    assert problems(empty_cluster) == []
    node.log.unlink()
    node.restart()
    assert "the kernel log cannot be read" in empty_cluster.ok("health").out


def test_a_quarantine_follows_the_card_and_spares_its_replacement(empty_cluster):
    cluster = empty_cluster
    first, second = Node(cluster), Node(cluster, settings="ids=4-5", name="n2")
    first.set("lost=2")
    await_problems(cluster, (2, "lost", "FAULT"))
    first.restart("ids=1-3")
    assert kept_out(cluster) == [("n1", 1, "QUARANTINE")]
    first.restart("host=9")
    assert cards_of_a_job(cluster, 4, "--hosts", "n1") == [0, 1, 2, 3]
    assert "(not seen now)" in cluster.ok("health").out
    cluster.ok("drain", "n1", "--cards", 2)
    cluster.ok("undrain", "n1", "--cards", 2)
    second.restart("ids=2,4-5")
    assert kept_out(cluster) == [("n2", 0, "QUARANTINE")]
    assert health(cluster, "--hosts", "n1")["code"] == 0


def test_nvidia_counters_are_graded(empty_cluster):
    node = Node(empty_cluster, settings="cards=8")
    node.set(
        "throttle=0:0x4,1:0x48,2:0x80 corrected=0:5,1:50000 width=2:8 remap_pending=3 retiring=4"
        " nvlinks_down=3:2 nvlink_errors=0:3,4:5000 uncorrected=5:1 remap_failed=6 recovery=7:2"
    )
    warnings = {
        1: "throttle-thermal ecc-corrected",
        2: "throttle-power pcie-width",
        3: "remap-pending nvlink-down",
        4: "retirement-pending nvlink-errors",
    }
    found = await_problems(
        empty_cluster,
        *[(card, code, "WARNING") for card, codes in warnings.items() for code in codes.split()],
        (5, "ecc-uncorrected", "FAULT"),
        (6, "remap-failed", "FAULT"),
        (7, "recovery-action", "FAULT"),
    )
    assert ["x8 of x16"] in [problem["evidence"] for problem in found]
    assert cards_of_a_job(empty_cluster, 5) == [0, 1, 2, 3, 4]
    assert [card for _, card, _ in kept_out(empty_cluster)] == [5, 6]
    still = empty_cluster.ok("undrain", "n1", "--cards", 6).err
    assert "card 6 is still kept out while its fault lasts" in still


def test_the_end_of_a_task_brings_a_fault_at_once(empty_cluster):
    node = Node(empty_cluster, flags=["--health-interval", "24h"])
    node.set("uncorrected=1:2")
    empty_cluster.ok("launch", "--cards", 0, "true")
    await_problems(empty_cluster, (1, "ecc-uncorrected", "FAULT"))


def test_cards_past_the_cap_are_kept_out_only_while_their_faults_last(empty_cluster):
    cluster = empty_cluster
    node = Node(cluster, settings="cards=8")
    node.set("remap_failed=0-6")
    await_problems(cluster, *[(card, "remap-failed", "FAULT") for card in range(7)])
    assert cards_of_a_job(cluster, 1) == [7] and len(kept_out(cluster)) == 4
    assert "cap of 4" in cluster.run("health").err and "cap of 4" in cluster.ok("events").out
    node.set("")
    await_problems(cluster)
    assert len(cards_of_a_job(cluster, 4)) == 4 and "cap" not in cluster.run("health").err


@pytest.mark.parametrize(
    "kind, trouble, code",
    [
        ("nvidia", "crash=1", "driver"),
        ("ascend", "lost=1", "driver"),
        ("ascend", "alarm=1 codes=1:8C03A000", "ascend-reset"),
    ],
)
def test_what_passes_leaves_no_quarantine(empty_cluster, kind, trouble, code):
    node = Node(empty_cluster, kind, "cards=2")
    node.set(trouble)
    await_problems(empty_cluster, (1, code, "FAULT"))
    assert empty_cluster.run("launch", "--cards", 1, "true").code == 125
    node.set("")
    await_problems(empty_cluster)
    assert cards_of_a_job(empty_cluster, 2) == [0, 1] and kept_out(empty_cluster) == []


@pytest.mark.parametrize("kind", ["ascend", "ascend-tools"])
def test_ascend_levels_codes_and_links_are_graded(empty_cluster, tmp, kind):
    (tmp / "hccn.conf").write_text("address_0=192.168.0.100\naddress_6=10.0.0.6\n")
    (tmp / "codes.json").write_text('{"SeparateNPUCodes": ["AB"], "NotHandleFaultCodes": ["CD"]}')
    Node(
        empty_cluster,
        kind,
        "warning=0 alarm=1,2 codes=1:AB,1:CD,2:CD critical=3 link_down=4 unreachable=5",
        flags=["--hccn-conf", tmp / "hccn.conf", "--fault-codes", tmp / "codes.json"],
    )
    found = problems(empty_cluster)
    assert sorted(brief(problem)[:2] for problem in found) == [
        (0, "ascend-warning"),
        (1, "ascend-isolate"),
        (2, "ascend-harmless"),
        (3, "ascend-critical"),
        (4, "roce-link-down"),
        (5, "roce-unreachable"),
        (6, "hccn-conf-stale"),
    ]
    assert found[0]["evidence"][1].startswith("000000AB (SeparateNPU): made-up fault")
    assert [card for _, card, _ in kept_out(empty_cluster)] == [1, 3]


def test_an_agent_refuses_a_bad_table_of_fault_codes(empty_cluster, tmp):
    (tmp / "codes.json").write_text('{\n"SeparateNPUCodes": [')
    agent = empty_cluster.start_agent("n1", "--fault-codes", tmp / "codes.json")
    assert agent.await_exit() == 2 and "codes.json: not a JSON object" in agent.log


def test_a_lost_node_is_a_fault(tmp):
    with Cluster(tmp, "--node-timeout", "3s") as cluster:
        cluster.add("n1").agents["n1"].kill()
        await_problems(cluster, (None, "node-lost", "FAULT"))
        assert cluster.run("health").code == 1


@needs_samples
@pytest.mark.parametrize(
    "name, reading",
    [
        ("xid-119-gsp-timeout", "9b:00 xid-119 FAULT x5 uuid serial"),
        (
            "xid-43-31-94",
            "00:05 xid-43 NOTICE x2 uuid serial, 00:07 xid-31 NOTICE x1 uuid serial,"
            " 00:08 xid-94 WARNING x1 uuid serial",
        ),
        ("xid-13-109", "cb:00 xid-109 WARNING x1, cb:00 xid-13 NOTICE x3"),
        (
            "xid-45-after-nvlink",
            "97:00 xid-145 WARNING x1, 97:00 xid-45 NOTICE x1, ba:00 xid-145 WARNING x1,"
            " ba:00 xid-45 NOTICE x2, dc:00 xid-149 WARNING x1, dc:00 xid-45 NOTICE x2,"
            " ed:00 xid-145 WARNING x1, ed:00 xid-45 NOTICE x2",
        ),
        ("xid-63-row-remap", "10:1c xid-63 NOTICE x1"),
        ("xid-79-off-bus", "06:00 xid-79 FAULT x1 uuid"),
        ("off-bus-without-xid", "b3:00 off-bus FAULT x1"),
    ],
)
def test_real_kernel_logs(local, name, reading):
    report = health(local, SAMPLES / f"nvidia/{name}.log")
    read = [
        " ".join(
            [one["card"]["bus_id"][5:10], *brief(one)[1:], f"x{one['count']}"]
            + [key for key in ("uuid", "serial") if one["card"][key]]
        )
        for one in report["nodes"][0]["problems"]
    ]
    assert ", ".join(sorted(read)) == reading
    assert report["code"] == ("FAULT" in reading)


@needs_samples
@pytest.mark.parametrize(
    "name, reading",
    [
        ("npu-smi/health_ok", []),
        ("npu-smi/health_alarm", [(None, "ascend-reset", "FAULT")]),
        ("npu-smi/info_a3_16chips", []),
        ("npu-smi/info_910a_8p_warning", [(card, "ascend-warning", "WARNING") for card in (3, 7)]),
        ("npu-smi/info_310b4_alarm", [(0, "ascend-alarm", "FAULT")]),
        ("hccn/hccn_tool_net_health_failed", [(None, "roce-unreachable", "FAULT")]),
        ("hccn/hccn_tool_link_stat", [(0, "roce-link-down", "NOTICE")]),
    ],
)
def test_real_ascend_output(local, name, reading):
    assert list(map(brief, problems(local, SAMPLES / f"ascend/{name}.txt"))) == reading


@needs_samples
def test_real_ascend_output_keeps_its_details(local):
    ascend = SAMPLES / "ascend"
    for table in ([], ["--fault-codes", ascend / "fault_codes.json"]):
        [alarm] = problems(local, *table, ascend / "npu-smi/health_alarm.txt")
        assert alarm["summary"].endswith("(RestartNPU)")
        assert [(line[:8], line.split()[-1]) for line in alarm["evidence"][1:]] == [
            ("A4025021", "error"),
            ("8C03A000", "abnormally"),
            ("8C084E00", "Lost."),
        ]
    [flap] = problems(local, ascend / "hccn/hccn_tool_link_stat.txt")
    assert flap["count"] == 1 and flap["evidence"][0] == "link up count : 2"
    assert [line.split()[-1] for line in flap["evidence"][1:]] == ["UP", "DOWN", "UP"]
    assert (
        "Socket failed" in local.run("health", ascend / "hccn/hccn_tool_net_health_failed.txt").out
    )
    assert local.run("topo", "--npu-smi", ascend / "npu-smi/info_310b4_alarm.txt").code == 1


def test_a_pasted_ticket_is_read_and_foreign_text_is_refused(local, tmp):
    ticket = (
        "\ufeffroot@h:~# journalctl -k\r\nkernel: NVRM: Xid (PCI:0000:01:00): 79, gone\r\n\0\0\0\0"
        "-- Boot 1a2b --\r\n"
        "kernel: nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 3\r\n"
        "kernel: nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Severity 1\r\n"
        "root@h:~# hccn_tool -i 5 -link -g\r\nlink status: DOWN\r\n"
    )
    reading = local.start("health", "-o", "json", "-", stdin=subprocess.PIPE)
    found = json.loads(reading.communicate(ticket.encode())[0])["nodes"][0]["problems"]
    assert [(*brief(problem), problem["count"]) for problem in found] == [
        (None, "sxid-20034", "FAULT", 1),
        (5, "roce-link-down", "FAULT", 1),
        (0, "xid-79", "NOTICE", 1),
    ]
    for text, code in [
        ("[    1.000000] usb 1-1: new device\n", 0),
        ("dmesg: read kernel buffer failed: Operation not permitted\n", 2),
        ("Health Status : Alarm\nError Code : 8C0?\n", 2),
        ("", 2),
    ]:
        (tmp / "saved").write_text(text)
        result = local.run("health", "saved")
        assert result.code == code and ("saved: line " in result.err) == (code == 2)


def test_a_cut_xid_is_pointed_out_and_a_remark_hides_no_link_record(local, tmp):
    (tmp / "saved").write_text(
        "kernel: NVRM: Xid (PCI:0000:01:00):\n"
        "[devid 2] Tue Aug 2 10:00:09 2022 LINK UP  <- after the new cable\n"
        "[devid 2] Tue Aug 2 10:00:00 2022 LINK DOWN\n"
    )
    result = local.ok("health", "saved")
    assert "line 1: this Xid is cut short" in result.err and "is up again" in result.out
