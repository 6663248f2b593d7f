"""HCCL contracts and rank tables. The cards are the stand-ins of tests/fakes; no HCCL runs."""
import json

import pytest

from harness.cards import Cards
from harness.cluster import Client, Cluster, finish
from harness.processes import PYTHON, read_pids
from harness.rank_tables import entries, generated, save_hccn_conf, save_table

TABLE_VARIABLES = {"RANK_TABLE_FILE", "RANK_ID", "RANK_SIZE"}
CHIEF_VARIABLES = {f"CM_CHIEF_{n}" for n in ("IP", "PORT", "DEVICE")} | {
    "CM_WORKER_IP",
    "CM_WORKER_SIZE",
}

# A rank's variables, and two more about the table as it finds it.
SHOW = [
    "sh",
    "-c",
    """env
    echo "TABLE=$(tr -d '[:space:]' < $RANK_TABLE_FILE)"
    stat -c "FILE=%F %a %U" $RANK_TABLE_FILE""",
]

# Meets the others by HCCL's rule for who is chief.
MEET_AT_THE_CHIEF = """
import os, socket, time
env = os.environ
address = env["CM_CHIEF_IP"], int(env["CM_CHIEF_PORT"])
if (env["CM_WORKER_IP"], env["ASCEND_DEVICE_ID"]) == (address[0], env["CM_CHIEF_DEVICE"]):
    server = socket.create_server(address, backlog=64)
    peers = [server.accept()[1][0] for _ in range(int(env["CM_WORKER_SIZE"]) - 1)]
    print("PEERS=" + ",".join(sorted(peers)))
else:
    while socket.socket().connect_ex(address):
        time.sleep(0.02)
for name, value in env.items():
    print(f"{name}={value}")
"""


def add_npus(cluster, name, settings, *arguments, **where):
    cards = Cards(cluster.directory / f"{name}.cards", "ascend", settings)
    return cluster.add(name, *arguments, env=cards.env, **where)


def one_host(tmp, settings="", kind="ascend"):
    return Client(tmp, env=Cards(tmp / "cards", kind, settings).env)


@pytest.fixture
def two_by_eight(network, tmp):
    with Cluster(tmp, host=network.head) as cluster:
        for number, host in enumerate(network.hosts[:2], 1):
            add_npus(cluster, host.name, f"host={number}", host=host)
        yield cluster


@pytest.fixture
def pair(empty_cluster):
    return add_npus(add_npus(empty_cluster, "n1", "host=1"), "n2", "host=2")


def refusal(client, *flags, **options):
    """Why neither a launch nor its dry run goes ahead."""
    dry_run = client.run("launch", "--dry-run", *flags, "true", **options)
    real = client.run("launch", *flags, "true", **options)
    assert (dry_run.code, real.code) == (125, 125), real
    assert dry_run.err == real.err
    return real.err


def selected_card(env, physical_ids=range(16)):
    """The physical id that the runtime would make of a rank's DEVICE_ID."""
    assert env["DEVICE_ID"] == env["ASCEND_DEVICE_ID"] == env["LOCAL_RANK"]
    logical = int(env["ASCEND_RT_VISIBLE_DEVICES"].split(",")[int(env["DEVICE_ID"])])
    return physical_ids[logical]


def shared_table(ranks, physical_ids=range(16)):
    """The one table that all ranks have, each having selected the card that it gives them."""
    (text,) = {env["TABLE"] for env in ranks.values()}
    table = json.loads(text)
    assert sorted(entries(table)) == sorted(ranks)
    for rank, env in ranks.items():
        assert env["RANK_ID"] == env["DEVICE_INDEX"] == env["RANK"] == str(rank)
        assert env["RANK_SIZE"] == str(len(ranks))
        assert int(entries(table)[rank][1]["device_id"]) == selected_card(env, physical_ids)
        assert not CHIEF_VARIABLES & set(env)
    return table


def test_two_hosts_of_eight_get_a_rank_table_by_default(two_by_eight, network):
    stale = {"RANK_TABLE_FILE": "/old.json", "RANK_ID": "9", "CM_CHIEF_IP": "10.9.9.9"}
    ranks = two_by_eight.ok("launch", "-N", 2, *SHOW, env=stale).environments()
    table = shared_table(ranks)
    assert (table["version"], table["status"], table["server_count"]) == ("1.0", "completed", "2")
    assert len(ranks) == 16
    for rank, env in ranks.items():
        host = network.hosts[rank // 8]
        server, device = entries(table)[rank]
        assert server["server_id"] == env["HCCL_IF_IP"] == host.address
        assert device["device_ip"] == f"192.168.{rank // 8 + 1}.{100 + rank % 8}"
        assert env["ASCEND_VISIBLE_DEVICES"] == "0,1,2,3,4,5,6,7"
        assert env["FILE"] == "regular file 600 root"
        assert (env["HCCL_SOCKET_IFNAME"], env["HCCL_CONNECT_TIMEOUT"]) == ("=eth0", "600")
        assert (env["HCCL_IF_BASE_PORT"], env["JOB_ID"]) == ("61000", "1")
    assert generated(two_by_eight) == table


def test_two_hosts_of_eight_meet_at_a_chief(two_by_eight, network):
    first, second = (host.address for host in network.hosts[:2])

    def meet(*flags):
        stale = dict.fromkeys(TABLE_VARIABLES, "1")
        command = [PYTHON, "-S", "-c", MEET_AT_THE_CHIEF]
        return two_by_eight.ok("launch", *flags, *command, env=stale).environments()

    ranks = meet("-N", 2, "--hccl", "chief")
    assert ranks[0]["PEERS"].split(",") == [first] * 7 + [second] * 8
    for rank, env in ranks.items():
        assert not TABLE_VARIABLES & set(env)
        assert env["CM_WORKER_IP"] == env["HCCL_IF_IP"] == [first, second][rank // 8]
        assert env["CM_CHIEF_PORT"] != env["MASTER_PORT"]
        assert selected_card(env) == rank % 8

    assert meet("-N", 2, "--cards", 3, "--chief-ip", second)[1]["PEERS"] == first
    (env,) = meet("--cards", 3, "--chief-ip", second, "--chief-port", 60001).values()
    assert (env["COORD_NODE"], env["CM_CHIEF_PORT"]) == ("h2", "60001")

    assert f"h1 is at {first}" in refusal(two_by_eight, "-N", 2, "--chief-ip", "10.9.9.9")
    assert "no rank would be chief" in refusal(two_by_eight, "--hosts", "h1", "--chief-ip", second)
    for everyones in ("127.0.0.1", "172.17.0.1"):
        assert "address of h1, h2" in refusal(two_by_eight, "-N", 2, "--chief-ip", everyones)
    assert "h1 and h2 both have the address 172.17.0.1" in refusal(
        two_by_eight, "-N", 2, "--hccl", "chief", "--interface", "docker0"
    )


@pytest.mark.parametrize("kind", ["ascend", "ascend-tools"])
def test_a_container_with_physical_cards_4_to_7(tmp, kind):
    client, physical = one_host(tmp, "ids=4-7", kind), [4, 5, 6, 7]
    ranks = client.ok("launch", *SHOW).environments()
    devices = shared_table(ranks, physical)["server_list"][0]["device"]
    assert [(d["device_id"], d["device_ip"]) for d in devices] == [
        (str(card), f"192.168.0.{100 + card}") for card in physical
    ]
    assert [ranks[rank]["DEVICE_ID"] for rank in range(4)] == ["0", "1", "2", "3"]

    command = [PYTHON, "-S", "-c", MEET_AT_THE_CHIEF]
    ranks = client.ok("launch", "--hccl", "chief", *command).environments()
    assert [selected_card(ranks[rank], physical) for rank in range(4)] == physical
    assert (ranks[0]["CM_CHIEF_DEVICE"], ranks[0]["CM_WORKER_SIZE"]) == ("0", "4")
    assert ranks[0]["ASCEND_VISIBLE_DEVICES"] == "4,5,6,7" and "PEERS" in ranks[0]

    save_table(tmp, ("a", 0, [0, 1]))
    assert "no card 0; its physical ids are 4-7" in refusal(client, "--rank-table", "own.json")


def test_a3_hosts_get_a_table_of_super_pods(empty_cluster, tmp):
    cluster = empty_cluster
    for host, pod in enumerate([7, 8, 7], 1):
        add_npus(cluster, f"n{host}", f"family=A3 cards=4 host={host} super_pod={pod}")
    table = shared_table(cluster.ok("launch", "-N", 3, *SHOW).environments())
    assert table["version"] == "1.2"
    assert table["super_pod_list"] == [
        {"super_pod_id": "7", "server_list": [{"server_id": "n1"}, {"server_id": "n3"}]},
        {"super_pod_id": "8", "server_list": [{"server_id": "n2"}]},
    ]
    server, device = entries(table)[7]
    assert (server["server_id"], server["host_ip"]) == ("n3", "127.0.0.1")
    assert device["super_device_id"] == str(3 << 22 | 1 << 18 | 1 << 16 | 3)
    assert generated(cluster) == table

    assert "n2 has ranks between theirs" in refusal(cluster, "--hosts", "n1,n2,n3")
    assert "910A and 910B cards only" in refusal(cluster, "--hccl", "chief")

    device["super_device_id"] = "5"
    pods = table["super_pod_list"]
    pods[0]["server_list"] += pods.pop()["server_list"]
    (tmp / "own.json").write_text(json.dumps(table))
    why = refusal(cluster, "--rank-table", "own.json")
    assert "n3 card 3 has super device id" in why and "n2 is in super pod 8, and n1 in 7" in why


def test_device_ips_are_never_made_up(empty_cluster, tmp):
    cluster = add_npus(empty_cluster, "n1", "host=1 cards=2")
    add_npus(add_npus(cluster, "bare", "cards=2 ip_prefix=none"), "twin", "host=1 cards=2")
    for mode in ("ranktable", "chief"):
        assert "bare card 1 has no device IP" in refusal(
            cluster, "--hosts", "n1,bare", "--hccl", mode
        )
    assert "twin card 0: device_ip 192.168.1.100 is also that of n1 card 0" in refusal(
        cluster, "--hosts", "n1,twin"
    )
    result = cluster.run("ranktable", "generate", "--hosts", "n1,bare")
    assert (result.code, result.out) == (1, "") and "bare card 0 has no" in result.err

    alone = cluster.ok("launch", "--hosts", "bare", *SHOW).environments()
    assert "_ip" not in json.dumps(shared_table(alone))
    assert "bare card 0" in refusal(cluster, "--hosts", "bare", "-e", "HCCL_INTRA_ROCE_ENABLE=1")
    env = cluster.ok("launch", "--hosts", "n1,bare", "--hccl", "none", "env").environments()[0]
    assert not [name for name in env if name.startswith(("HCCL_", "CM_", "RANK_"))]
    # The user may know addresses that the agent cannot read.
    table = save_table(tmp, ("n1", 1, [0, 1]), ("bare", 9, [0, 1]))
    ranks = cluster.ok("launch", "--rank-table", "own.json", *SHOW).environments()
    assert shared_table(ranks) == table


def test_310p_cards_run_on_one_server_only(empty_cluster):
    cluster = add_npus(add_npus(empty_cluster, "n1", "family=310P"), "n2", "family=310P host=1")
    assert len(entries(shared_table(cluster.ok("launch", "-n", 1, *SHOW).environments()))) == 1
    assert "within one server only, not across n1 and n2" in refusal(cluster, "-N", 2)


def test_910a_servers_need_equally_many_cards(empty_cluster):
    cluster = add_npus(empty_cluster, "n1", "family=910A")
    add_npus(cluster, "n2", "family=910A host=1 ids=4-7")
    assert "n2 has 4 cards and n1 has 8" in refusal(cluster, "-N", 2)


def test_a_users_table_decides_hosts_cards_and_rank_order(pair, tmp):
    table = save_table(tmp, ("label", 2, [6, 1, 4]), ("n1", 1, [2, 3]))
    path = tmp / "own.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    (tmp / "link.json").symlink_to(path)
    ranks = pair.ok("launch", "--rank-table", "link.json", *SHOW).environments()
    assert shared_table(ranks) == table
    assert [(ranks[rank]["COORD_NODE"], ranks[rank]["COORD_CARDS"]) for rank in range(5)] == [
        ("n2", "6"),
        ("n2", "1"),
        ("n2", "4"),
        ("n1", "2"),
        ("n1", "3"),
    ]
    assert ranks[0]["FILE"].startswith("regular file 600")
    pair.ok("launch", "--rank-table", "own.json", "-N", 2, "-n", 5, "--hosts", "n1,n2", "true")
    for flags, why in [
        (["-N", 1], "--nodes is 1, not the 2 servers in own.json"),
        (["-n", 4], "--ranks is 4, not the 5 ranks"),
        (["--ranks-per-node", 3], "3 ranks on n1, which has 2"),
        (["--cards", "0-3"], "n2 has cards 1,4,6"),
        (["--exclude", "n2"], "no node that the job may use"),
        (["--cards", "none"], "exactly one card"),
        (["--hccl", "chief"], "--rank-table goes with --hccl ranktable only"),
    ]:
        assert why in refusal(pair, "--rank-table", "own.json", *flags)


def test_a_users_table_is_checked_against_the_cluster(pair, tmp):
    def why(*servers):
        save_table(tmp, *servers)
        return refusal(pair, "--rank-table", "own.json")

    assert "own.json:10:19: n2 card 0 has device IP 192.168.2.100, not '192.168.7.100'" in why(
        ("n1", 1, [0]), ("n2", 7, [0])
    )
    assert "n1 has no card 9; its physical ids are 0-7" in why(("n1", 1, [0, 9]))
    assert "server 'b' and server 'a' are both n1" in why(("a", 1, [0]), ("b", 1, [1]))
    assert "give --hosts" in why(("elsewhere", 7, [0]))
    assert "server 'n1' card 0 is also on line" in why(("n1", 1, [0, 0]))
    assert "No such file" in refusal(pair, "--rank-table", "absent.json")
    assert pair.json("jobs")["jobs"] == []


def test_the_group_form_names_each_rank_by_its_pod(pair, tmp):
    instances = [
        {
            "pod_name": f"pod{host}",
            "server_id": f"n{host}",
            "devices": [
                {"device_id": str(card), "device_ip": f"192.168.{host}.{100 + card}"}
                for card in (5, 4)
            ],
        }
        for host in (2, 1)
    ]
    group = {"device_count": "4", "instance_count": "2", "instance_list": instances}
    table = {"status": "completed", "group_count": "1", "group_list": [group]}
    (tmp / "own.json").write_text(json.dumps(table))
    ranks = pair.ok("launch", "--rank-table", "own.json", "env").environments()
    assert [(ranks[rank]["RANK_ID"], selected_card(ranks[rank])) for rank in range(4)] == [
        ("pod1", 4),
        ("pod1", 5),
        ("pod2", 4),
        ("pod2", 5),
    ]


@pytest.mark.root
def test_the_table_is_the_jobs_users_and_leaves_with_the_job(tmp):
    with Cluster(tmp, "--admin-user", "nobody") as cluster:
        add_npus(cluster, "n1", "cards=1")
        env = cluster.ok("launch", *SHOW).environments()[0]
        assert env["FILE"] == "regular file 600 nobody"
        assert env["RANK_TABLE_FILE"].startswith(f"{tmp}/work/")
        assert list((tmp / "work").iterdir()) == []


def test_jobs_that_share_a_host_get_ports_apart(tmp, pids):
    client = one_host(tmp)
    show = "echo $HCCL_IF_BASE_PORT $CM_CHIEF_PORT"
    hold = f"{show}; touch {pids}/$$; until [ -e go ]; do sleep 0.01; done"
    first = client.start("launch", "-n", 1, "--hccl", "chief", "sh", "-c", hold)
    read_pids(pids, 1)
    stranger = {"COORD_STATE_DIR": str(tmp / "other")}
    second = client.ok("launch", "-n", 1, "--hccl", "chief", "sh", "-c", show, env=stranger)
    (tmp / "go").touch()
    bases, chiefs = zip(*(map(int, job.out.split()[1:]) for job in (finish(first), second)))
    assert bases[1] - bases[0] >= 32 and chiefs[0] != chiefs[1]


def test_a_launch_is_refused_when_no_block_of_ports_is_left(pair):
    # With no card in common on its nodes, a job gets a block by the number of other jobs there.
    pair.ok("drain", "n1", "--cards", "0")
    pair.ok("drain", "n2", "--cards", "1-7")
    for _ in range(49):
        pair.detach("--hosts", "n1", "--cards", "none", "sleep", 300)
    assert "all the blocks of HCCL ports" in refusal(pair, "-N", 2, "--ranks-per-node", 1)


def test_the_chiefs_port_is_one_that_hccl_takes(network, tmp):
    host = network.hosts[0]
    host.run("sh", "-c", "echo 65521 65535 > /proc/sys/net/ipv4/ip_local_port_range")
    client = Client(tmp, host=host, env=Cards(tmp / "cards", "ascend", "cards=1").env)
    env = client.ok("launch", "--hccl", "chief", "env").environments()[0]
    assert int(env["HCCL_IF_BASE_PORT"]) + 32 == int(env["CM_CHIEF_PORT"]) <= 65520


def test_the_connect_timeout_is_checked_wherever_it_comes_from(tmp):
    client, name = one_host(tmp, "cards=1"), "HCCL_CONNECT_TIMEOUT"
    for good in ("120", "7200"):
        assert client.ok("launch", "printenv", name, env={name: good}).out == f"[0] {good}\n"
    for bad in ("119", "7201", "600s", "+600", ""):
        assert f"is '{bad}'; HCCL takes whole seconds from 120 to 7200" in refusal(
            client, "-e", f"{name}={bad}"
        )
    assert f"inherited {name} is '60'" in refusal(client, env={name: "60"})
    assert "4242424" not in refusal(client, "-e", name, env={name: "4242424"})
    client.ok("launch", "-e", f"{name}=1200", "true", env={name: "60"})
    client.ok("launch", "--cards", "none", "true", env={name: "60"})

    (tmp / "job.yaml").write_text(f"env: {{{name}: 90}}")
    assert f"{name} is '90'" in refusal(client, "-f", "job.yaml")
    (tmp / "setup.sh").write_text(f"export {name}=30")
    (tmp / "job.yaml").write_text("setup: [./setup.sh]")
    on_node = client.run("launch", "-f", "job.yaml", "echo", "started")
    assert (on_node.code, on_node.out) == (125, "") and f"{name} is '30'" in on_node.err


def test_a_bad_setting_is_an_error_and_never_another_mode(tmp):
    client = one_host(tmp, "cards=2")
    for flags, why in [
        (["--chief-ip", "10.0.0.256"], "is not an IP address"),
        (["--hccl", "chief", "--chief-ip", ""], "--chief-ip"),
        (["--chief-port", 65521], "from 1 to 65520"),
        (["--hccl", "ranktable", "--chief-ip", "127.0.0.1"], "with --hccl chief only"),
        (["--hccl", "table"], "is not ranktable, chief or none"),
        (["--hccl", "chief", "-e", "RANK_SIZE=2"], "RANK_SIZE is set"),
        (["-e", "CM_CHIEF_IP=127.0.0.1"], "CM_CHIEF_IP is set"),
        (["-e", "RANK_TABLE_FILE=/mine.json"], "use --rank-table"),
        (["--hccl", "chief", "-e", "CM_CHIEF_IP=nonsense"], "use --chief-ip"),
        (["-e", "ASCEND_RT_VISIBLE_DEVICES=1"], "use --cards"),
        (["-e", "HCCL_IF_BASE_PORT=70000"], "from 1024 to 65520"),
        (["--hccl", "chief", "--cards", "none"], "needs Ascend cards"),
        (["--hccl", "ranktable", "--cards-per-rank", 2], "one rank for each card"),
    ]:
        assert why in refusal(client, *flags)


def test_a_rank_with_several_cards_gets_only_the_networks_settings(tmp):
    env = one_host(tmp).ok("launch", "--cards-per-rank", 4, "env").environments()[1]
    assert env["HCCL_IF_BASE_PORT"] == "61000"
    assert not (TABLE_VARIABLES | CHIEF_VARIABLES) & set(env)


def test_a_table_generated_from_saved_files_launches(pair, tmp):
    save_hccn_conf(tmp / "a.conf", 2)
    save_hccn_conf(tmp / "b.conf", 1)
    table = generated(pair, "--hccn-conf", "a.conf", "b.conf", "--cards", "4-7")
    (tmp / "own.json").write_text(json.dumps(table))
    ranks = pair.ok("launch", "--rank-table", "own.json", *SHOW).environments()
    assert shared_table(ranks) == table and ranks[0]["COORD_NODE"] == "n2"


def test_an_interface_named_by_the_user_is_not_outranked(tmp):
    env = one_host(tmp).ok("launch", "-e", "HCCL_SOCKET_IFNAME=eth7", "env").environments()[0]
    assert env["HCCL_SOCKET_IFNAME"] == "eth7" and "HCCL_IF_IP" not in env


def test_cards_out_of_order_are_refused_where_ranks_pick_by_place(tmp):
    client = one_host(tmp, "cards=2")
    table = json.loads(client.ok("ranktable", "generate").out)
    for device, rank in zip(table["server_list"][0]["device"], "10"):
        device["rank_id"] = rank
    (tmp / "t.json").write_text(json.dumps(table))
    assert "card 0 of" in refusal(client, "--rank-table", "t.json", "--framework", "horovod")
    (tmp / "job.yaml").write_text('env: {MINE: "${local_rank}"}')
    result = client.ok(
        "torchrun",
        "--file",
        "job.yaml",
        "--rank-table",
        "t.json",
        "--no-python",
        "printenv",
        "MINE",
    )
    assert result.by_rank() == {0: ["1"], 1: ["0"]}
