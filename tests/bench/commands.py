"""Times each command but a plain launch, from its start to its exit, on made-up input.

Each scenario prepares input of a given size, and yields what to run on it: a name, and the words of
the command, or a function that sets the stage for one run and returns them.
"""
import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from harness.cards import Cards
from harness.cluster import Client, Cluster
from harness.made_up_hosts import host, link
from harness.processes import BIN, clean_environment
from harness.rl_traces import write_job

MOST_RUNS = 5
ENOUGH_SECONDS = 1
COLUMNS = 3


class Case(NamedTuple):
    name: str
    client: Client
    words: str | Callable[[], str]
    status: int = 0


def in_both_formats(name: str, client: Client, words: str, status: int = 0) -> Iterator[Case]:
    yield Case(name, client, words, status)
    yield Case(f"{name} -o json", client, f"-o json {words}", status)


def basics(tmp: Path, _: int) -> Iterator[Case]:
    for words in ["version", "help", "help launch", "completion bash", "__complete launch --r"]:
        yield Case(words, Client(tmp), words)


def one_host(tmp: Path, cards: int) -> Iterator[Case]:
    for kind, driver in ("nvidia", "NVML"), ("ascend", "DCMI"):
        client = Client(tmp, env=Cards(tmp / "cards", kind, f"cards={cards}").env)
        for words in ["topo", "health", "launch --dry-run true"]:
            yield Case(f"{words.removesuffix(' true')}, alone, {driver}", client, words)


def collectives(tmp: Path, ranks: int) -> Iterator[Case]:
    sweep = "--collectives all_reduce --max-bytes 4K --iterations 1 --no-in-place"
    yield Case("bench, one size", Client(tmp), f"bench --cards none -n {ranks} {sweep}")


def cpu_hosts(tmp: Path, hosts: int) -> Iterator[Case]:
    with Cluster(tmp) as cluster:
        cluster.add(" ".join(f"n{i}" for i in range(hosts)))
        yield Case("check --level quick, on CPUs", cluster, "check --level quick")
        ranks = f"launch --dry-run --nodes {hosts} --ranks-per-node 1024 true"
        yield from in_both_formats("launch --dry-run, 1,024 ranks each", cluster, ranks)


def card_hosts(tmp: Path, hosts: int) -> Iterator[Case]:
    with Cluster(tmp) as cluster:
        for i in range(hosts):
            cluster.add(f"n{i}", env=Cards(tmp / f"{i}.cards", "ascend", f"host={i}").env)
        for words in ["nodes", "topo", "health", "ranktable generate"]:
            yield Case(words, cluster, words)
        yield Case("launch --dry-run, rank table", cluster, f"launch --dry-run -N {hosts} true")

        def after(first: str, second: str) -> str:
            cards = f"n[0-{hosts - 1}] --cards 0-7"
            cluster.ok(first, *cards.split())
            return f"{second} {cards}"

        yield Case("drain, every card", cluster, lambda: after("undrain", "drain"))
        yield Case("undrain, every card", cluster, lambda: after("drain", "undrain"))


def history(tmp: Path, jobs: int) -> Iterator[Case]:
    """With a credential for every ten jobs."""
    with Cluster(tmp) as cluster, ThreadPoolExecutor(2) as pool:
        cluster.add("n1")
        list(pool.map(lambda _: cluster.ok("launch", "echo", "done"), range(jobs)))
        list(pool.map(cluster.user, [f"user{i}" for i in range(jobs // 10)]))
        for command in ["status", "logs", "wait", "stop"]:
            yield Case(command, cluster, f"{command} {jobs}")
        for words in ["jobs --all", "events --all"]:
            yield from in_both_formats(words, cluster, words)
        for words in ["user list", "token create", "token list"]:
            yield Case(words, cluster, words)

        def add_user() -> str:
            (tmp / "ann.yaml").unlink(missing_ok=True)
            return "user add ann"

        def revoke_user() -> str:
            return "user revoke " + cluster.ok(*add_user().split()).out

        def revoke_token() -> str:
            created = json.loads(cluster.ok("token", "create", "-o", "json").out)
            return "token revoke " + created["credential"]["id"]

        def back_up() -> str:
            shutil.rmtree(tmp / "copy", ignore_errors=True)
            return "backup copy"

        yield Case("user add", cluster, add_user)
        yield Case("user revoke", cluster, revoke_user)
        yield Case("token revoke", cluster, revoke_token)
        yield Case("backup", cluster, back_up)


def job_file(tmp: Path, variables: int) -> Iterator[Case]:
    lines = [f"  V{i}: /scratch/${{rank}}/{i}\n" for i in range(variables)]
    (tmp / "job.yaml").write_text("ranks: 8\ncommand: /bin/true\nenv:\n" + "".join(lines))
    yield Case("launch --dry-run -f", Client(tmp), "launch --dry-run -f job.yaml")
    yield Case("launch -f", Client(tmp), "launch -f job.yaml")


def upload(tmp: Path, files: int) -> Iterator[Case]:
    """Each of 2 KB."""
    for i in range(files):
        path = tmp / f"code/package{i // 50}/module{i}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(1000).hex().encode())
    with Cluster(tmp) as cluster:
        yield Case("launch --upload", cluster.add("n1"), "launch --upload code true")


def saved_cluster(tmp: Path, hosts: int) -> Iterator[Case]:
    """Each has 8 cards and 96 cores. One in a hundred has two links that are too narrow."""
    dice = random.Random(1)
    fabric = link("NVLINK", lanes=18, switched=True)
    nodes = []
    for i in range(hosts):
        node = host(f"gpu{i}", "H100", "VENDOR_NVIDIA", [0] * 4 + [1] * 4, lambda a, b: fabric)
        node["cores"] = [f"{core},{core + 96}" for core in range(96)]
        for odd in dice.sample(node["links"], 2) if i % 100 == 99 else []:
            odd["lanes"] = 12
        for card in node["cards"]:
            card["holder"] = f"job {i // 16} rank {i % 16 * 8 + card['index']}"
        nodes.append(node)
    (tmp / "cluster.json").write_text(json.dumps({"nodes": nodes}))
    yield from in_both_formats("topo --json", Client(tmp), "topo --json cluster.json")
    yield Case("topo --json --html", Client(tmp), "topo --json cluster.json --html out.html")


def saved_host(tmp: Path, cards: int) -> Iterator[Case]:
    names = [f"GPU{i}" for i in range(cards)]
    rows = [["", *names, "CPU Affinity"]]
    rows += [[a, *(" X " if a == b else "NV18" for b in names), "0-47"] for a in names]
    (tmp / "topo.txt").write_text("".join("\t".join(row) + "\n" for row in rows))
    yield Case("topo --nvidia-smi", Client(tmp), "topo --nvidia-smi topo.txt")


def kernel_log(tmp: Path, megabytes: int) -> Iterator[Case]:
    def write(name: str, xid_every: int) -> str:
        with (tmp / name).open("w") as file:
            for i in range(megabytes * 8000):
                text = (
                    f"NVRM: Xid (PCI:0000:{i % 7:02x}:00): 79, pid={i}, GPU has fallen off the bus."
                    if i % xid_every == 0
                    else f"audit: type=1400 audit({i}.512:77): op=open name=/etc/hosts pid={i}"
                )
                stamp = f"Mar  3 {i // 3600 % 24:02}:{i // 60 % 60:02}:{i % 60:02}"
                file.write(f"{stamp} gpu1 kernel: [{i:5}.000123] {text}\n")
        return f"health {name}"

    yield Case("health FILE, few Xids", Client(tmp), write("quiet.log", 5000), 1)
    yield Case("health FILE, only Xids", Client(tmp), write("storm.log", 1), 1)


def rank_table(tmp: Path, devices: int) -> Iterator[Case]:
    files = [f"n{i}.conf" for i in range(devices // 8)]
    for i, file in enumerate(files):
        lines = [f"address_{card}=10.{card}.{i // 250}.{i % 250 + 1}\n" for card in range(8)]
        (tmp / file).write_text("".join(lines))
    generate = "ranktable generate --hccn-conf " + " ".join(files)
    with closing(Client(tmp)) as client:
        (tmp / "table.json").write_text(client.ok(*generate.split()).out)
    yield Case("ranktable generate --hccn-conf", client, generate)
    yield Case("ranktable validate", client, "ranktable validate table.json")


def broken_table(tmp: Path, devices: int) -> Iterator[Case]:
    server = {"server_id": "a", "device": [{}] * devices}
    table = {"status": "completed", "version": "1.0", "server_list": [server]}
    (tmp / "table.json").write_text(json.dumps(table, separators=(",", ":")))
    yield Case("ranktable validate, all empty", Client(tmp), "ranktable validate table.json", 1)


def traces(tmp: Path, ranks: int) -> Iterator[Case]:
    """Each has 10 steps of 16 micro-batches."""
    write_job(tmp / "traces", ranks // 8, 8, straggler=1, steps=10, micro_batches=16)
    yield from in_both_formats("timeline", Client(tmp), "timeline traces")
    for flag in ["--html", "--perfetto"]:
        yield Case(f"timeline {flag}", Client(tmp), f"timeline traces {flag} page")


SCENARIOS = [
    (basics, "", [1]),
    (one_host, "cards", [1, 8, 16]),
    (collectives, "ranks", [2, 16]),
    (cpu_hosts, "hosts", [2, 16]),
    (card_hosts, "hosts", [1, 32]),
    (history, "jobs", [1, 1000]),
    (job_file, "variables", [1, 400, 4000]),
    (upload, "files", [1, 1000, 10_000]),
    (saved_cluster, "hosts", [1, 1000, 10_000]),
    (saved_host, "cards", [8, 72]),
    (kernel_log, "MB", [1, 6, 60]),
    (rank_table, "devices", [8, 8000, 80_000]),
    (broken_table, "devices", [8, 190_000, 1_900_000]),
    (traces, "ranks", [8, 104, 1024]),
]


def run(case: Case, *wrapper: str | Path) -> float:
    """Returns the seconds that it took."""
    words = (case.words() if callable(case.words) else case.words).split()
    start = time.perf_counter()
    done = subprocess.run(
        [*wrapper, BIN / "coordctl", *words],
        cwd=case.client.directory,
        env=clean_environment(**case.client.env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    seconds = time.perf_counter() - start
    assert done.returncode == case.status, f"{case.name}: {done.stderr.decode()}"
    return seconds


def measure(case: Case) -> tuple[float, float]:
    """The median wall time in milliseconds, and the peak resident memory in MB."""
    usage = case.client.directory / "usage"
    # GNU time, because a child of this process would count our memory as its own.
    first = run(case, "/usr/bin/time", "-f", "%M", "-o", usage)
    times = [run(case) for _ in range(min(MOST_RUNS, int(ENOUGH_SECONDS / first)))] or [first]
    return 1e3 * statistics.median(times), int(usage.read_text().split()[-1]) * 1024 / 1e6


def main() -> None:
    names = [scenario.__name__ for scenario, _, _ in SCENARIOS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=names, help=", ".join(names))
    chosen = parser.parse_args().scenarios
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no scenario {unknown.pop()}")

    print(f"{'Command':43}{'Input':37}{'Wall ms':>{7 * COLUMNS}}{'Peak MB':>{6 * COLUMNS}}")
    for scenario, unit, sizes in SCENARIOS:
        costs: dict[str, list[tuple[float, float]]] = {}
        for size in sizes if scenario.__name__ in chosen else []:
            with tempfile.TemporaryDirectory() as name, closing(
                scenario(Path(name), size)
            ) as cases:
                for case in cases:
                    costs.setdefault(case.name, []).append(measure(case))
        inputs = unit and " / ".join(f"{size:,}" for size in sizes) + f" {unit}"
        for command, row in costs.items():
            walls = "".join(f"{wall:7.0f}" for wall, _ in row)
            peaks = "".join(f"{peak:6.0f}" for _, peak in row)
            print(
                f"{command:43}{inputs:37}{walls:>{7 * COLUMNS}}{peaks:>{6 * COLUMNS}}", flush=True
            )


if __name__ == "__main__":
    main()
