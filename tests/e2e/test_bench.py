"""coordctl bench and coord-probe: real Gloo, and the stand-ins for NCCL and HCCL."""
import json
import os
import signal
import socket
import struct
import subprocess

import pytest

from harness.cards import Cards
from harness.cluster import finish
from harness.processes import BIN, BUILD, PATH, ROOT, clean_environment, is_alive, wait_until

COLLECTIVES = ["all_reduce", "all_gather", "reduce_scatter", "broadcast", "alltoall", "sendrecv"]
SMALL = ["--max-bytes", "4K", "--iterations", "2"]
ONE_ROW = [*SMALL, "--collectives", "all_reduce"]
# The steps before a hang must end in this time too, on a busy machine.
HASTY = ["--timeout", "3s"]


def outcomes(report):
    return [rank["outcome"].removeprefix("PROBE_OUTCOME_") for rank in report["result"]["ranks"]]


def assert_passed(report, ranks, rows):
    result = report["result"]
    assert outcomes(report) == ["PASSED"] * ranks
    assert len(result["rows"]) == rows
    for row in result["rows"]:
        for timing in [row[key] for key in ("out_of_place", "in_place") if key in row]:
            assert timing["wrong"] == "0" and timing["time_us"] > 0


class CardHost:
    """This host, with four stand-in cards."""

    def __init__(self, client, kind):
        self.client, self.kind = client, kind
        self.cards = Cards(client.directory / "cards", kind)
        self.set("")

    def set(self, faults):
        self.cards.set(f"cards=4 host=61 buses=61,62,63,64 {faults}")

    def bench(self, *words):
        env = {name: str(value) for name, value in self.cards.env.items()}
        result = self.client.run("bench", "-o", "json", "-e", "COORD_FAKE_CARDS", *words, env=env)
        assert result.out, result
        return result, json.loads(result.out)


@pytest.fixture(params=["nvidia", "ascend"])
def host(request, local):
    return CardHost(local, request.param)


@pytest.fixture
def gpus(local):
    return CardHost(local, "nvidia")


def test_the_table_has_the_columns_of_nccl_tests(either):
    lines = either.ok("bench", "-b", "1K", *SMALL).out.splitlines()
    assert lines[0] == "# 2 ranks on 1 node, 1 KiB to 4 KiB, 2 iterations"
    assert lines[2].startswith("# Gloo 0.") and "libgloo.so" in lines[2]
    assert [line.split()[-1] for line in lines if "test starting" in line] == COLLECTIVES
    heading = "# size count type redop root" + " time algbw busbw #wrong" * 2
    assert [" ".join(line.split()) for line in lines].count(heading) == 6
    rows = [line.split() for line in lines if not line.startswith("#")]
    assert [row[0] for row in rows] == ["1024", "2048", "4096"] * 6
    assert {(len(row), row[8]) for row in rows} == {(13, "0")}
    assert lines.count("# Out of bounds values : 0 OK") == 6


@pytest.mark.parametrize("ranks", [1, 3])
def test_gloo_is_right_at_odd_sizes(local, ranks):
    sweep = ["-b", "5", "--max-bytes", "4M", "--step-factor", "900", "--iterations", "1"]
    report = local.json("bench", "-n", ranks, *sweep)
    assert_passed(report, ranks, rows=6 * 3)
    largest = report["result"]["rows"][2]["out_of_place"]
    assert largest["algbw"] == pytest.approx(4_050_000 / largest["time_us"] / 1000)
    assert report["result"]["busbw"] == pytest.approx(largest["algbw"] * 2 * (ranks - 1) / ranks)


def test_across_hosts(four_hosts):
    report = four_hosts.json("bench", "--hosts", "h[1-4]", *SMALL)
    assert_passed(report, ranks=4, rows=6)
    assert [rank["node"] for rank in report["placement"]] == ["h1", "h2", "h3", "h4"]


def test_over_ssh(over_ssh):
    assert_passed(over_ssh.json("bench", *over_ssh.via, *ONE_ROW), ranks=2, rows=1)
    over_ssh.await_clean()


def test_hosts_that_cannot_reach_each_other_time_out(four_hosts, network):
    network.hosts[0].ip(f"route add blackhole {network.hosts[1].address}")
    result = four_hosts.run("bench", "--hosts", "h1,h2", *HASTY, *ONE_ROW)
    assert result.code == 1, result
    assert "timed out while meeting its peers" in result.err


@pytest.mark.parametrize("cards", ["2", "0-3"])
def test_cards_pass_every_collective(host, cards):
    result, report = host.bench("--cards", cards, "-b", "4", "--step-factor", "1024", *SMALL)
    assert result.code == 0, result
    assert_passed(report, ranks=1 if cards == "2" else 4, rows=6 * 2)
    library = report["result"]["ranks"][0]["libraries"][0]
    name = {"nvidia": "libnccl.so.2", "ascend": "libhccl.so"}[host.kind]
    assert library["path"] == str(BUILD / "fakes" / host.kind / name)


def test_wrong_values_are_found_in_every_collective(host):
    host.set("wrong=0")
    result, report = host.bench(*SMALL)
    assert result.code == 1, result
    # One value a call, and two calls are checked. It reaches all four ranks, or only one.
    wrong = [int(row["out_of_place"]["wrong"]) for row in report["result"]["rows"]]
    assert wrong[:4] == [8, 8, 2, 8] and wrong[5] == 2
    assert wrong[4] == {"nvidia": 8, "ascend": 2}[host.kind]
    assert "got wrong values: all_reduce of 4 KiB: element 1023 is" in result.err


def test_a_wrong_value_names_who_saw_it_and_who_sent_it(gpus):
    gpus.set("wrong=1")
    result, report = gpus.bench("--collectives", "send-recv", *SMALL)
    assert [rank for rank, end in enumerate(outcomes(report)) if end == "WRONG_VALUES"] == [2]
    assert "card 2 (0000:63:00.0): rank 2 got wrong values" in result.err
    assert "element 1023, from rank 1, is" in result.err


@pytest.mark.parametrize(
    "fault, outcome, code",
    [("wrong_alone=1", "WRONG_VALUES", 1), ("full=1", "SETUP_ERROR", 2), ("dead=1", "PASSED", 0)],
)
def test_a_card_alone(host, fault, outcome, code):
    host.set(fault)
    result, report = host.bench("--cards", "1", *ONE_ROW)
    assert (result.code, outcomes(report)) == (code, [outcome])


def test_a_dead_card_is_told_from_its_victims(host):
    host.set("dead=2")
    result, report = host.bench("-e", "NCCL_DEBUG=INFO", *ONE_ROW)
    assert result.code == 1, result
    assert outcomes(report) == ["STOPPED", "STOPPED", "DEVICE_ERROR", "STOPPED"]
    assert "card 2 (0000:63:00.0): rank 2 had an error on its card: all_reduce" in result.err
    said = {"nvidia": "\n    stand-in NCCL INFO joining\n", "ascend": "EZ9999: an error of the"}
    assert said[host.kind] in result.err


@pytest.mark.parametrize("fault", ["stuck=3", "cut=1:3"])
def test_a_hang_is_a_result(gpus, fault):
    gpus.set(fault)
    result, report = gpus.bench("--cards", "1,3", *HASTY, *ONE_ROW)
    assert result.code == 1, result
    assert report["result"]["outcome"] == "PROBE_OUTCOME_TIMED_OUT"
    assert gpus.bench("--cards", "0,1", *ONE_ROW)[0].code == 0


def test_a_drained_card_is_tested_only_by_name(empty_cluster, tmp):
    cards = Cards(tmp / "cards", "nvidia", "cards=2")
    cluster = empty_cluster.add("n1", env=cards.env)
    cluster.ok("drain", "n1", "--cards", "1")
    bench = [*ONE_ROW, *(f"--env={name}={value}" for name, value in cards.env.items())]
    assert "drained" in cluster.run("bench", "--cards", "1", *bench).err
    report = cluster.json("bench", "--hosts", "n1", "--cards", "0-1", *bench)
    assert_passed(report, ranks=2, rows=1)


def test_flaky_and_slow_cards(gpus):
    gpus.set("flaky=0 flaky_pattern=01 slow=1 slow_ms=30")
    first, second = [gpus.bench("--cards", "0,1", *ONE_ROW)[1]["result"] for _ in range(2)]
    assert first["rows"][0]["out_of_place"]["time_us"] > 15_000
    assert second["outcome"] == "PROBE_OUTCOME_DEVICE_ERROR"


def test_the_job_files_own_library_is_tested(gpus, tmp):
    (tmp / "lib").mkdir()
    library = tmp / "lib" / "libnccl.so.2"
    library.write_bytes((BUILD / "fakes/nvidia/libnccl.so.2").read_bytes())
    (tmp / "env.sh").write_text(f"export LD_LIBRARY_PATH={tmp}/lib:$LD_LIBRARY_PATH\n")
    (tmp / "job.yaml").write_text(
        "nodes: 64\ntimeout: 1ms\nframework: mpi\nlog: x\nsetup: env.sh\ncommand: touch ran\n"
    )
    _, report = gpus.bench("-f", "job.yaml", *ONE_ROW)
    assert_passed(report, ranks=4, rows=1)
    assert report["result"]["ranks"][3]["libraries"][0] == {
        "name": "NCCL",
        "path": str(library),
        "version": "2.21.5",
    }
    assert not (tmp / "ran").exists()

    library.write_text("not a library")
    result, report = gpus.bench("-f", "job.yaml", *ONE_ROW)
    assert (result.code, report["result"]["outcome"]) == (2, "PROBE_OUTCOME_LIBRARY_MISSING")
    assert f"lacks a library: {library}" in result.err


def test_site_packages_are_those_of_the_jobs_python(gpus, tmp):
    (tmp / "nvidia/nccl/lib").mkdir(parents=True)
    library = tmp / "nvidia/nccl/lib/libnccl.so.2"
    library.write_bytes((BUILD / "fakes/nvidia/libnccl.so.2").read_bytes())
    (tmp / "python3.9").write_text(f"#!/bin/sh\nprintf {tmp} >&3\n")
    (tmp / "python3.9").chmod(0o755)
    (tmp / "job.yaml").write_text(
        "command: ./python3.9 train.py\n"
        "env: {LD_LIBRARY_PATH: {prepend: '${site_packages}/nvidia/nccl/lib'}}\n"
    )
    result, report = gpus.bench("-f", "job.yaml", *ONE_ROW)
    assert result.code == 0, result
    assert report["result"]["ranks"][0]["libraries"][0]["path"] == str(library)


def test_a_failed_setup_script_is_not_a_fault(local, tmp):
    (tmp / "env.sh").write_text("echo no such module >&2; exit 3\n")
    (tmp / "job.yaml").write_text("setup: env.sh\n")
    result = local.run("bench", "-f", "job.yaml")
    assert result.code == 2 and "no such module" in result.err, result


@pytest.mark.parametrize(
    "words, message",
    [
        ("-b 2M --max-bytes 1M", "--min-bytes, 2 MiB, is more than --max-bytes, 1 MiB"),
        ("--collectives gather", "'gather' is not one of all_reduce,"),
        ("--step-factor 1", "is not a whole number from 2"),
        ("-b 0", "is not from 4 bytes"),
        ("--timeout 0", "must be more than 0"),
        ("-b 1T", "lower --max-bytes"),
    ],
)
def test_bad_sweeps_are_refused(local, words, message):
    result = local.run("bench", *words.split())
    assert result.code == 2 and message in result.err, result


def running_bench(cluster, *words):
    """Returns once the first row has come, with the ranks' pids."""
    sweep = ["-b", "4", "--max-bytes", "256M", "--iterations", "20"]
    bench = cluster.start("bench", *sweep, *words, bufsize=0)
    while (line := bench.stdout.readline()).startswith(b"#"):
        continue
    assert line.split()[0] == b"4"

    def pids():
        return [r["pid"] for task in cluster.json("status", 1)["tasks"] for r in task["ranks"]]

    return bench, wait_until(pids, "the ranks are known")


def test_rows_come_as_they_are_done_and_ctrl_c_stops_the_ranks(cluster):
    bench, pids = running_bench(cluster)
    bench.send_signal(signal.SIGINT)
    assert finish(bench).code == 130
    assert not any(map(is_alive, pids))


def test_a_rank_that_is_killed_is_named(cluster):
    bench, pids = running_bench(cluster)
    os.kill(pids[1], signal.SIGKILL)
    result = finish(bench)
    assert result.code == 1 and "rank 1 fell silent: it died of signal 9" in result.err, result


def test_a_frozen_rank_is_told_from_its_victim(cluster):
    bench, pids = running_bench(cluster, *HASTY)
    os.kill(pids[1], signal.SIGSTOP)
    result = finish(bench)
    assert result.code == 1 and "rank 1 fell silent: it was frozen for" in result.err, result


def test_rank_0_admits_only_its_own_run(tmp):
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address, port = reserved.getsockname()

        def probe(rank, run_id):
            job = dict(RANK=rank, WORLD_SIZE=2, MASTER_ADDR=address, MASTER_PORT=port)
            env = clean_environment(**job, TORCHELASTIC_RUN_ID=run_id)
            return subprocess.Popen([BIN / "coord-probe", *SMALL], env=env, stdout=subprocess.PIPE)

        first = probe(0, "right")
        assert "PEER_FAILED" in finish(probe(1, "wrong")).out
        silent = [socket.create_connection((address, port)) for _ in range(100)]
        assert finish(probe(1, "right")).code == 0
        assert finish(first).code == 0

        first = probe(0, "right")
        peer = socket.socket()
        wait_until(lambda: peer.connect_ex((address, port)) == 0, "rank 0 listens")
        peer.sendall(struct.pack("!II5sI", 1, 2, b"right", 2**32 - 1))
        assert "rank 1 does not speak as a probe" in finish(first).out
        for connection in [*silent, peer]:
            connection.close()


def test_loading_only_touches_no_card_and_no_peer(tmp):
    cards = Cards(tmp / "cards", "nvidia", "driver=crash")
    env = clean_environment(**cards.env)
    probe = [BIN / "coord-probe", "--backend", "nccl", "--load-only"]
    result = finish(subprocess.Popen(probe, env=env, stdout=subprocess.PIPE))
    assert result.code == 0 and 'version: "2.21.5"' in result.out, result


def nvidia_suite(tmp, nvidia_smi, **env):
    (tmp / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
    (tmp / "nvidia-smi").chmod(0o755)
    env = clean_environment(PATH=f"{tmp}:{PATH}", HOME=tmp, **env)
    suite = [ROOT / "tests/run", "--extended", "nvidia"]
    return finish(subprocess.Popen(suite, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE))


def test_the_nvidia_suite_fails_without_a_gpu(tmp):
    result = nvidia_suite(tmp, "exit 9", COORD_BUILD=BUILD)
    assert result.code == 2 and "it needs an NVIDIA GPU" in result.err, result


def test_the_nvidia_suite_runs_on_the_stand_ins(tmp):
    cards = Cards(tmp / "cards", "nvidia", "cards=2 buses=65,66")
    nvidia_smi = r"""case $1 in
        --list-gpus) echo 'GPU 0: made up' ;;
        topo) printf '\tGPU0\tGPU1\nGPU0\t X \tNV18\nGPU1\tNV18\t X \n' ;;
        *) printf '%s, GPU-%08x-0000-0000-0000-000000000000, 00000000:%s:00.0\n' 0 0 65 1 1 66 ;;
    esac"""
    settings = dict(COORD_BUILD=BUILD, COORD_MAX_BYTES="4K", COORD_TORCH_PYTHON="false")
    result = nvidia_suite(tmp, nvidia_smi, **cards.env, **settings)
    assert result.code == 0 and "OK (skipped=1)" in result.err, result
