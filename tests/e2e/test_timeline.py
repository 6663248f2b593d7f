"""coordctl timeline on real traces, and on made-up ones where no real sample is public."""
import gzip
import json
import os
import re
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from harness.processes import ROOT

SAMPLES = ROOT.parent / "shared/data/traces"
real = pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the real samples in ../shared/data")
T0 = 1_700_000_000_000_000_001  # No double holds it.


def listed_samples():
    """The path, rank, spans and time range of each file in the samples' own tables."""
    for line in (SAMPLES / "SOURCES.md").read_text().splitlines():
        if heading := re.match(r"## (\w+)/", line):
            folder = SAMPLES / heading[1]
        elif row := re.match(r"\| (\S+) \| (\S+) \| \S+ \| (\d+) \| (\d+) \| (\d+) \|", line):
            path = folder / row[1].replace("…", "ASCEND_PROFILER_OUTPUT")
            yield path, row[2], *map(int, row.groups()[2:])


def order(rank, task=None):
    """Its micro-batches, or those within one task, as letters."""
    start, length = (int(task["start_ns"]), int(task["duration_ns"])) if task else (0, 2**63)
    within = [b for b in rank["micro_batches"] if 0 <= int(b["start_ns"]) - start < length]
    return "".join(batch["kind"][0] for batch in within)


def times(items):
    return [(int(item["start_ns"]) - T0, int(item["duration_ns"])) for item in items]


def made_up_trace(name="update_actor", rank=0):
    event = {"ph": "X", "name": name, "pid": 7, "tid": 7, "ts": 1, "dur": 2}
    trace = {"distributedInfo": {"rank": rank}, "baseTimeNanoseconds": T0, "traceEvents": [event]}
    return json.dumps(trace).encode()


def made_up_database(path, **tables):
    """Each table is its columns and then its rows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        for name, (columns, *rows) in tables.items():
            database.execute(f"CREATE TABLE {name} ({columns})")
            for row in rows:
                database.execute(f"INSERT INTO {name} VALUES ({','.join('?' * len(row))})", row)
    return path


@real
def test_every_sample_has_its_listed_rank_and_times(local):
    samples = [sample for sample in listed_samples() if sample[0].suffix != ".jsonl"]
    assert len(samples) == 31
    for path, rank, spans, first, last in samples:
        timeline = local.json("timeline", path)
        if info := list(path.parents[1].glob("profiler_info_*.json")):
            rank = json.loads(info[0].read_text())["rank_id"]
        assert {row["rank"] for row in timeline["ranks"]} == {
            -1 if rank == "-" else int(rank)
        }, path
        assert int(timeline["spans"]) == spans, path
        assert int(timeline["min_time_ns"]) == first, path
        slack = 1 if "pipeline_job" in path.parts else 0  # It has digits below a nanosecond.
        assert abs(int(timeline["max_time_ns"]) - last) <= slack, path
        assert not any(note["data_lost"] for note in timeline["notes"]), path


@real
@pytest.mark.parametrize("run", ["fsdp1", "fsdp1_recompute", "fsdp2"])
def test_fsdp(local, run):
    timeline = local.json("timeline", SAMPLES / "recorded" / run)
    assert (timeline["framework"], timeline["backend"]) == ("verl", run[:5].upper())
    assert timeline["stage_types"] == ["ActorRollout", "ActorLogProb", "Reference", "Actor"]
    assert [(rank["host"], rank["rank"]) for rank in timeline["ranks"]] == [("vm", 0), ("vm", 1)]
    for rank in timeline["ranks"]:
        assert [order(rank, task) for task in rank["tasks"]] == ["", "FF", "FF", "FB" * 6] * 2
        assert len(rank["micro_batches"]) == 32
    generation, log_prob = timeline["stages"][:2]
    assert (generation["straggler"]["rank"], generation["straggler"]["runs"]) == (1, 2)
    assert int(generation["straggler"]["cost_ns"]) == pytest.approx(2 * 40e6, rel=0.02)
    assert "straggler" not in log_prob  # Rank 0 takes far longer, but only as it waits for rank 1.
    assert timeline["notes"] == []


@real
def test_pipelines(local):
    timeline = local.json("timeline", SAMPLES / "recorded/pipeline_1f1b")
    orders = ["FFFFBFBFBBBB", "FFFBFBFBFBBB", "FFBFBFBFBFBB", "FBFBFBFBFBFB"]
    assert [order(rank) for rank in timeline["ranks"]] == orders
    assert (timeline["backend"], timeline["notes"]) == ("unknown", [])

    timeline = local.json("timeline", SAMPLES / "pipeline_job")
    steps = [[order(rank, task) for task in rank["tasks"]] for rank in timeline["ranks"]]
    assert steps == [[step] * 32 for step in ["FFFFBBBB", "FFFBFBBB", "FFBFBFBB", "FBFBFBFB"] * 2]


@real
@pytest.mark.parametrize(
    "path, expected",
    [
        ("kineto/nccl_data.json.gz", [["FB"] * 3]),
        ("kineto/mi250_minitoy_train_ROCm6_2_kineto.json.gz", [["FB", ""]]),
        ("kineto/two_ranks", [["FB"] * 2] * 2),
        ("ascend/db", [["FB"]] * 2),
        ("ascend/text", [["FB"]] * 2),
    ],
)
def test_steps_stand_in_for_stages(local, path, expected):
    timeline = local.json("timeline", SAMPLES / path)
    assert [[order(rank, task) for task in rank["tasks"]] for rank in timeline["ranks"]] == expected
    assert timeline["stage_types"] == ["Step"]
    assert (timeline["framework"], timeline["backend"]) == ("unknown", "unknown")
    assert timeline["notes"] == []


@real
def test_nsys_with_two_processes(local, tmp):
    (tmp / "scratch").mkdir()
    timeline = local.json("timeline", SAMPLES / "nsys", env={"TMPDIR": tmp / "scratch"})
    rows = [(rank["host"], rank["label"], order(rank)) for rank in timeline["ranks"]]
    assert rows == [("modal", "pid 111", "F"), ("modal", "pid 112", "F")]
    assert timeline["backend"] == "FSDP2"
    assert not list((tmp / "scratch").iterdir())


@real
def test_verls_folders_name_the_stages(local):
    worker, replica = local.json("timeline", SAMPLES / "verl_trimmed/mstx_profile")["ranks"]
    stages = [(task["stage_type"], task["from_path"]) for task in worker["tasks"]]
    assert stages == [("ActorLogProb", True), ("Reference", True), ("Actor", True)]
    assert replica["label"] == "rank 0 of replica 0"
    assert replica["tasks"][0]["stage_type"] == "ActorRollout"


@real
def test_cut_files_keep_their_first_part(local, tmp):
    packed = (SAMPLES / "recorded/fsdp1/rank0.json.gz").read_bytes()
    database = gzip.decompress((SAMPLES / "nsys/h100_2gpu_1s.sqlite.gz").read_bytes())
    (tmp / "cut.json.gz").write_bytes(packed[: len(packed) // 2])
    (tmp / "cut.sqlite").write_bytes(database[: len(database) * 3 // 4])
    for name, whole, place in [("cut.json.gz", 7588, "byte "), ("cut.sqlite", 16782, "table ")]:
        timeline = local.json("timeline", name)
        assert 0 < int(timeline["spans"]) < whole
        assert any(n["data_lost"] and n["place"].startswith(place) for n in timeline["notes"])


@real
@pytest.mark.parametrize("percent", [30, 50, 70, 90])
def test_a_cut_rank_is_named_and_not_shown_as_waiting(local, tmp, percent):
    run = SAMPLES / "recorded/fsdp2"
    whole = gzip.decompress((run / "rank1.json.gz").read_bytes())
    (tmp / "cut.json").write_bytes(whole[: len(whole) * percent // 100])
    arguments = "timeline", run / "rank0.json.gz", "cut.json"
    (cut,) = [rank for rank in local.json(*arguments)["ranks"] if rank["rank"] == 1]
    assert cut["idle_share"] < 0.05 and cut["bubble_share"] < 0.05
    assert cut["cut_off"] and cut["label"] == "rank 1"
    summary = local.ok(*arguments).out
    assert "Cut off: rank 1" in summary and "rank 1 (cut off)" in summary


@real
def test_summary_and_perfetto(local, tmp):
    run = SAMPLES / "recorded/fsdp1"
    text = local.ok("timeline", run, "--perfetto", "out.json").out
    assert "Framework verl, back end FSDP1: 2 ranks on 1 host" in text
    assert "generate_sequences: rank 1 on vm was 79.5ms behind over 2 of 2 runs" in text
    assert re.search(r"^vm +rank 0 +8 +20 +12 ", text, re.M)

    trace = json.loads((tmp / "out.json").read_text(), parse_float=Decimal)
    base = trace["baseTimeNanoseconds"]
    spans = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    items = [
        i for r in local.json("timeline", run)["ranks"] for i in r["tasks"] + r["micro_batches"]
    ]
    assert [(base + int(s["ts"] * 1000) - T0, s["dur"] * 1000) for s in spans] == times(items)


def test_made_up_mstx_events_with_megatron_markers(local, tmp):
    names = ["ActorRolloutHybrid.update_actor", "TransformerBlock", "TransformerLayer", "a mark"]
    ranges = [(0, 100, 0), (1, 9, 1), (11, 19, 1)]
    ranges += [(start, start + 3, 2) for start in (2, 5, 12, 15, 30, 34, 50, 54)]
    for rank in (10, 2):
        output = tmp / f"job/w_{rank}_ascend_pt/ASCEND_PROFILER_OUTPUT"
        made_up_database(
            output / f"ascend_pytorch_profiler_{rank}.db",
            STRING_IDS=["id INTEGER PRIMARY KEY, value", *enumerate(names)],
            HOST_INFO=["hostUid, hostName", (1, f"npu{rank}")],
            MSTX_EVENTS=[
                "startNs, endNs, eventType, message, globalTid",
                *[(T0 + start, T0 + end, 2, name, 7 << 32 | 7) for start, end, name in ranges],
                (T0 - 5, None, 0, 3, 7 << 32 | 7),
            ],
        )
        (output / "trace_view.json").write_bytes(made_up_trace())  # Another view of the same run.
    timeline = local.json("timeline", "job")
    assert (timeline["framework"], timeline["backend"]) == ("MindSpeed-RL", "Megatron")
    assert [(row["host"], row["rank"]) for row in timeline["ranks"]] == [("npu2", 2), ("npu10", 10)]
    for rank in timeline["ranks"]:
        assert times(rank["tasks"]) == [(0, 100)]
        assert order(rank) == "FFBB"
        assert times(rank["micro_batches"]) == [(1, 8), (11, 8), (30, 7), (50, 7)]
    assert timeline["notes"] == []


def test_made_up_trace_view_with_markers_in_a_process_of_their_own(local, tmp):
    output = tmp / "node-3_77_20260101120000123_ascend_pt/ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True)
    (output.parent / "profiler_info_5.json").write_text('{"rank_id": "5"}')
    spans = [(900, "update_actor", 9), (77, "FullyShardedDataParallel.forward", 2)]
    events = [
        {"ph": "X", "name": name, "pid": pid, "tid": 77, "ts": "1700000000000000.001", "dur": dur}
        for pid, name, dur in spans
    ]
    (output / "trace_view.json").write_text(json.dumps(events)[:-1])
    timeline = local.json("timeline", ".", cwd=output)
    (rank,) = timeline["ranks"]
    assert (rank["host"], rank["rank"], order(rank)) == ("node-3", 5, "F")
    assert times(rank["tasks"]) == [(0, 9000)]
    assert "cut off" in timeline["notes"][0]["message"]


@pytest.mark.parametrize("fault", ["empty", "damaged", "no rows", "dangling"])
def test_trace_view_stands_in_for_a_bad_database(local, tmp, fault):
    output = tmp / "job/w_ascend_pt/ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True)
    (output.parent / "profiler_info_3.json").write_text("{}")
    (output / "trace_view.json").write_bytes(made_up_trace(rank=None))
    database = output / "ascend_pytorch_profiler_3.db"
    if fault == "no rows":
        made_up_database(database, STRING_IDS=["id, value"], PYTORCH_API=["startNs, endNs"])
    elif fault == "dangling":
        database.symlink_to("gone")
    else:
        database.write_bytes(b"" if fault == "empty" else b"SQLite format 3\0" + b"\xff" * 4096)
    timeline = local.json("timeline", "job")
    assert [(rank["rank"], len(rank["tasks"])) for rank in timeline["ranks"]] == [(3, 1)]
    assert {os.path.basename(note["file"]) for note in timeline["notes"]} == {database.name}


def test_a_stage_named_by_its_folder_outlasts_a_stray_time_and_a_cut(local, tmp):
    folder = tmp / "actor_update"
    folder.mkdir()
    spans = [("gemm", 10**5 + start, 10**5 + start + 1) for start in range(10)]
    write_rank(folder / "0.json", 0, ("gemm", 0, 1), *spans)
    write_rank(folder / "1.json", 1, *spans, pid=8)
    os.truncate(folder / "1.json", 400)
    timeline = local.json("timeline", folder)
    (stage,) = timeline["stages"]
    assert int(stage["max_ns"]) == 10 * 10**9 and "straggler" not in stage
    assert [rank["idle_share"] for rank in timeline["ranks"]] == [0, 0]
    assert any("1 span with a stray time" in note["message"] for note in timeline["notes"])


def test_made_up_nsys_export_of_one_rank(local, tmp):
    thread = 1 << 48 | 70 << 24 | 71
    node = "autograd::engine::evaluate_function: MmBackward0, seq = {}, op_id = 9"
    variable = "PROCESS_0:ENVIRONMENT_VARIABLE"
    path = made_up_database(
        tmp / "what?#%41.sqlite",
        StringIds=["id, value", (4, "dtensor_policy_worker/train")],
        TARGET_INFO_SESSION_START_TIME=["utcEpochNs", (T0,)],
        META_DATA_CAPTURE=["name, value", (variable, 'LOCAL_RANK="1"'), (variable, 'RANK="9"')],
        NVTX_EVENTS=[
            "start, end, eventType, text, textId, globalTid",
            (10, 50, 60, None, 4, thread),
            (20, 25, 59, node.format(1), None, thread),
            (25, 30, 59, node.format(2), None, thread),
            (60, None, 34, "a mark", None, thread),
            (70, None, 60, None, 4, thread),
        ],
    )
    timeline = local.json("timeline", path.name)
    (rank,) = timeline["ranks"]
    assert (timeline["framework"], rank["rank"], order(rank)) == ("NeMo-RL", 9, "BB")
    assert times(rank["tasks"]) == [(10, 40)]
    assert "1 span still open" in timeline["notes"][0]["message"]


@pytest.mark.parametrize(
    "name, stage_type",
    [
        ("train_actor_rank_3.1700.pt.trace.json", "Actor"),
        ("ref_compute_ref_log_prob_step2_rank3-of-8_pid7_1700.json", "Reference"),
        ("train_batch_size8_rank3.json", None),
    ],
)
def test_file_names_give_rank_and_stage(local, tmp, name, stage_type):
    (tmp / name).write_bytes(made_up_trace("other", rank=None))
    (rank,) = local.json("timeline", name)["ranks"]
    assert rank["rank"] == 3
    assert [task["stage_type"] for task in rank["tasks"]] == [stage_type] * bool(stage_type)


def test_no_file_spoils_the_rest(local, tmp):
    folder = tmp / "traces"
    (folder / "deep").mkdir(parents=True)
    (folder / "deep/good.json").write_bytes(made_up_trace())
    (folder / "deep/loop").symlink_to(folder)
    (folder / "link.json").symlink_to("deep/good.json")
    (folder / "self.json").symlink_to("self.json")
    (folder / "train.log").write_text("not a trace, and not named like one")
    os.mkfifo(folder / "fifo.json")
    made_up_database(folder / "other.db", things=["a"])
    spaces = gzip.compress(b" " * 2**24)
    for name, content in {
        "bomb.json.gz": gzip.compress(b"[") + spaces * 500,
        "config.json": b'{"model": "x"}',
        "damaged.db": b"SQLite format 3\0" + b"\xff" * 4096,
        "empty.json": b"",
        "nsys.jsonl": b'{"id": 1, "table": "StringIds"}\n{}',
        "report.nsys-rep": b"",
        os.fsdecode(b"\x1b\xff.json"): b"\x89PNG",
    }.items():
        (folder / name).write_bytes(content)

    result = local.ok("timeline", "traces", "missing.json", "-o", "json")
    timeline = json.loads(result.out)
    assert (timeline["files"], len(timeline["ranks"])) == (1, 1)
    notes = {note["file"].removeprefix("traces/"): note for note in timeline["notes"]}
    for name, (words, lost) in {
        "bomb.json.gz": ("over 500 times its size", True),
        "config.json": ("no trace events", False),
        "damaged.db": ("not a database", True),
        "empty.json": ("empty", True),
        "fifo.json": ("not a regular file", True),
        "missing.json": ("No such file", True),
        "nsys.jsonl": ("nsys export --type sqlite", True),
        "other.db": ("no table", False),
        "report.nsys-rep": ("nsys export --type sqlite", True),
        "self.json": ("symbolic links", True),
        r"\x1b\xff.json": ("neither JSON", True),
    }.items():
        note = notes.pop(name)
        assert words in note["message"] and note["data_lost"] == lost, note
        assert f"{name}: {note['message']}" in result.err
    assert notes == {}

    shutil.rmtree(folder / "deep")
    result = local.run("timeline", "traces/empty.json")
    assert (result.code, result.out) == (2, "") and "no trace could be read" in result.cause


def write_rank(path, rank, *spans, pid=7):
    """A made-up trace. Each span is a name, a start and an end, in seconds."""
    events = [
        {"ph": "X", "name": name, "pid": pid, "ts": start * 10**6, "dur": (end - start) * 10**6}
        for name, start, end in spans
    ]
    trace = {"distributedInfo": {"rank": rank}, "host_name": "h", "traceEvents": events}
    path.write_text(json.dumps(trace))


@pytest.mark.parametrize("flag", ["--html", "--perfetto"])
def test_output_overwrites_no_trace(local, tmp, flag):
    for rank in (0, 1):
        (tmp / f"{rank}.json").write_bytes(made_up_trace(rank=rank))
    result = local.run("timeline", flag, "0.json", "1.json")
    assert result.code == 2 and "would overwrite the trace '0.json'" in result.err
    assert (tmp / "0.json").read_bytes() == made_up_trace()


def test_its_own_output_is_not_taken_for_more_ranks(local, tmp):
    (tmp / "run").mkdir()
    (tmp / "run/0.json").write_bytes(made_up_trace())
    first, again = (local.json("timeline", "run", "--perfetto", "run/all.json") for _ in range(2))
    assert (again["ranks"], again["stages"]) == (first["ranks"], first["stages"])
    assert [(note["file"], note["data_lost"]) for note in again["notes"]] == [
        ("run/all.json", False)
    ]


def test_ranks_of_different_runs_do_not_wait_for_each_other(local, tmp):
    write_rank(tmp / "a.json", 0, ("update_actor", 0, 10))
    write_rank(tmp / "b.json", 1, ("update_actor", 3600, 3690))
    timeline = local.json("timeline", "a.json", "b.json")
    assert timeline["stages"][0]["runs"] == 2 and "straggler" not in timeline["stages"][0]
    assert "b.json starts long after a.json ends" in timeline["notes"][0]["message"]


def test_ranks_that_each_lack_another_step_are_paired_by_time(local, tmp):
    write_rank(tmp / "a.json", 0, ("update_actor", 0, 10), ("update_actor", 100, 130))
    write_rank(tmp / "b.json", 1, ("update_actor", 100, 110), ("update_actor", 200, 290))
    timeline = local.json("timeline", "a.json", "b.json")
    straggler = timeline["stages"][0]["straggler"]
    assert (straggler["rank"], int(straggler["cost_ns"]), timeline["notes"]) == (0, 20e9, [])


def test_a_driver_that_has_inherited_a_rank_is_no_straggler(local, tmp):
    stages = ("gen", 0, 40), ("old_log_prob", 40, 50), ("update_actor", 50, 80)
    write_rank(tmp / "driver.json", 0, *stages, pid=5)
    for rank in (0, 1):
        write_rank(tmp / f"{rank}.json", rank, ("update_actor", 51, 70))
    timeline = local.json("timeline", "driver.json", "0.json", "1.json")
    assert [rank["label"] for rank in timeline["ranks"]] == ["rank 0", "rank 1", "driver"]
    assert not any("straggler" in stage for stage in timeline["stages"])


def test_two_traces_of_one_process_are_pointed_out(local, tmp):
    write_rank(tmp / "part.json", 0, ("update_actor", 0, 10))
    write_rank(tmp / "whole.json", 0, ("update_actor", 0, 10), ("update_actor", 20, 30))
    assert "that rank counts twice" in local.ok("timeline", "part.json", "whole.json").err


def test_own_markers_stay_text(local, tmp):
    name = '生成 "<b>\x1b[2J'
    table = {"framework": "mine", "stages": [{"name": name, "stage_type": "ActorRollout"}]}
    (tmp / "markers.json").write_text(json.dumps({"tables": [table]}), encoding="utf-8-sig")
    (tmp / "trace.json").write_bytes(made_up_trace(name))
    text = local.ok("timeline", "--markers", "markers.json", "trace.json", "--perfetto", "p").out
    assert "Framework mine" in text and r'生成 "<b>\x1b[2J' in text
    assert json.loads((tmp / "p").read_text())["traceEvents"][-1]["name"] == name

    (tmp / "other.json").write_bytes(made_up_trace())
    warning = "no trace has any stage that --markers names"
    assert warning in local.ok("timeline", "--markers", "markers.json", "other.json").err
    assert warning not in local.ok("timeline", "--markers", "markers.json", "trace.json").err

    result = local.run("timeline", "--markers", "trace.json", "trace.json")
    assert result.code == 2 and "trace.json: not a marker file" in result.err
