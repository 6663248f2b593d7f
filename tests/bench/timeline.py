"""Times coordctl timeline on real events repeated to a given size, beside Python's json.load."""
import argparse
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from harness.processes import BIN, ROOT

SAMPLES = ROOT.parent / "shared/data/traces"
TRACES = [SAMPLES / "kineto/nccl_data.json.gz", SAMPLES / "recorded/fsdp1/rank0.json.gz"]
MB = 10**6
PYTHON_BYTES = 100 * MB  # json.load needs several times a file's size in memory.
FILES = 8
JSON_LOAD = """
import gzip, json, sys
json.load((gzip.open if sys.argv[1].endswith(".gz") else open)(sys.argv[1], "rb"))
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_bytes: int


def repeat(trace: Path, size: int, out: Path) -> int:
    """Writes the trace's own text again and again, later each time. Returns how many spans."""
    text = gzip.decompress(trace.read_bytes()).decode()
    start = text.index("[", text.index('"traceEvents"')) + 1
    events, end = json.JSONDecoder().raw_decode(text, start - 1)
    spans = [event for event in events if event["ph"] == "X"]
    period = int(max(s["ts"] + s["dur"] for s in spans) - min(s["ts"] for s in spans)) + 1000
    pieces = re.split(r'(?<="ts": )(\d+)', text[start : end - 1])
    times = [int(piece) for piece in pieces[1::2]]
    copies = max(1, round(size / (end - start)))
    with out.open("w") as file:
        file.write(text[:start])
        for copy in range(copies):
            pieces[1::2] = [str(first + copy * period) for first in times]
            file.write("," * (copy > 0) + "".join(pieces))
        file.write(text[end - 1 :])
    return copies * len(spans)


def measure(command: list[str | Path], cores: int, out: Path) -> Cost:
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    usage = out.with_suffix(".usage")
    # GNU time, because a child of this process would count our memory as its own.
    timed = ["/usr/bin/time", "-f", "%U %S %M", "-o", usage, "taskset", "-c", cpus, *command]
    with out.open("wb") as file:
        start = time.perf_counter()
        subprocess.run(timed, stdout=file, stderr=subprocess.DEVNULL, check=True)
        wall = time.perf_counter() - start
    user, system, peak = map(float, usage.read_text().split())
    return Cost(wall, user + system, int(peak) * 1024)


def show(what: str, size: int, cost: Cost, python_rate: float | None = None) -> float:
    """Returns the bytes for each second of CPU time."""
    rate = size / cost.cpu
    print(
        f"{what:30} {size / MB:6.0f} {size / MB / cost.wall:10.0f} {rate / MB:9.0f}"
        f" {rate / (python_rate or rate):7.1f} {cost.peak_bytes / MB:8.0f}",
        flush=True,
    )
    return rate


def packed(path: Path) -> Path:
    subprocess.run(["gzip", "--keep", "--force", path], check=True)
    return path.with_suffix(".json.gz")


def compare(trace: Path, size: int, directory: Path) -> None:
    out, small, large = directory / "out", directory / "small.json", directory / "large.json"

    def timeline(path: Path, cores: int, spans: int) -> Cost:
        cost = measure([BIN / "coordctl", "timeline", "-o", "json", path], cores, out)
        report = json.loads(out.read_text())
        assert int(report["spans"]) == spans and not any(n["data_lost"] for n in report["notes"])
        return cost

    print(f"\n{trace.parent.name}/{trace.name}")
    print(f"{'':30}     MB  MB/s wall  MB/s CPU  Python  Peak MB")
    repeat(trace, min(size, PYTHON_BYTES), small)
    spans = repeat(trace, size, large)
    rates = []
    for form, prepare in [("", Path), (", gzipped", packed)]:
        cost = measure([sys.executable, "-c", JSON_LOAD, prepare(small)], 1, out)
        rates.append(show(f"json.load{form}", small.stat().st_size, cost))
        cost = timeline(prepare(large), 1, spans)
        show(f"timeline{form}", large.stat().st_size, cost, rates[-1])
    large.unlink()

    ranks = directory / "ranks"
    ranks.mkdir()
    spans = repeat(trace, size // FILES, small)
    for rank in range(FILES):
        text = small.read_bytes().replace(b'"rank": 0', b'"rank": %d' % rank, 1)
        (ranks / f"{rank}.json").write_bytes(text)
    for cores in (n for n in (1, 2, 4, 8) if n <= len(os.sched_getaffinity(0))):
        cost = timeline(ranks, cores, FILES * spans)
        show(f"timeline, {FILES} files, cores: {cores}", FILES * len(text), cost, rates[0])
    shutil.rmtree(ranks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2000)
    parser.add_argument("traces", nargs="*", type=Path, default=TRACES, help="gzipped, of rank 0")
    options = parser.parse_args()
    for trace in options.traces:
        with tempfile.TemporaryDirectory() as name:
            compare(trace, options.megabytes * MB, Path(name))


if __name__ == "__main__":
    main()
