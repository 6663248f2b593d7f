"""State as each format version stored it, in tests/formats/N, and what it held then.

To record the current one: cd tests && python3 -m harness.formats N
"""
import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from .cluster import Cluster
from .processes import ROOT, wait_until

FORMATS = ROOT / "tests/formats"


def make_history(cluster, version):
    cluster.ok("launch", "--name", "fine", "--ranks-per-node", 2, "-e", "A=b", "echo", "hello")
    cluster.run("launch", "sh", "-c", "echo oops >&2; exit 5")
    if version >= 2:
        cluster.run("launch", "--max-restarts", 1, "sh", "-c", "echo try $COORD_ATTEMPT; false")
    active = cluster.detach("sh", "-c", "until [ -e go ]; do sleep 0.02; done; echo late; >done")
    cluster.await_state(active, "RUNNING")
    if version >= 2:
        cluster.ok("drain", "n1", "--reason", "new fan")
    return active


def record(version):
    target = FORMATS / str(version)
    with tempfile.TemporaryDirectory(prefix="coord-format-") as name, Cluster(
        Path(name)
    ) as cluster:
        active = make_history(cluster.add("n1"), version)
        held = {
            job: {"status": cluster.json("status", job), "logs": cluster.ok("logs", job).out}
            for job in range(1, active)
        }
        cluster.coordd.close()
        (cluster.directory / "go").touch()
        wait_until((cluster.directory / "done").exists, "the last job has ended")
        cluster.agents["n1"].await_log(f"run {active}-\\w+ has ended")

        shutil.rmtree(target, ignore_errors=True)
        unwanted = shutil.ignore_patterns("orders", "events", "errand-*")
        shutil.copytree(cluster.agents["n1"].state / "tasks", target / "tasks", ignore=unwanted)
        shutil.copytree(cluster.coordd.state / "payloads", target / "payloads")
        with closing(sqlite3.connect(cluster.coordd.state / "coord.db")) as database:
            assert database.execute("PRAGMA user_version").fetchone() == (version,)
            lines = [*database.iterdump(), f"PRAGMA user_version = {version};"]
        (target / "coord.sql").write_text("\n".join(lines) + "\n")
        (target / "held.json").write_text(json.dumps(held, indent=1) + "\n")


def install(source, cluster):
    """Replaces the state of a cluster whose one node is n1, but for its keys. Returns the jobs."""
    daemons = [cluster.agents["n1"], cluster.coordd]
    for daemon in daemons:
        daemon.close()
    path = cluster.coordd.state / "coord.db"
    with closing(sqlite3.connect(path)) as database:
        fingerprint = database.execute("SELECT key_fingerprint FROM nodes").fetchone()
    path.unlink()
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript((source / "coord.sql").read_text())
        database.execute("UPDATE nodes SET key_fingerprint = ?", fingerprint)
    for daemon, part in zip(daemons, ["tasks", "payloads"]):
        shutil.copytree(source / part, daemon.state / part, dirs_exist_ok=True)
        daemon.start()
    cluster.await_nodes("n1", "READY")
    return json.loads((source / "held.json").read_text())


if __name__ == "__main__":
    record(int(sys.argv[1]))
