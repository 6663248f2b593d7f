"""What an earlier version stored opens whole; what a later one stored is refused and left alone."""
import sqlite3
from contextlib import closing

import pytest

from harness.formats import FORMATS, install

VERSIONS = sorted(int(path.name) for path in FORMATS.iterdir())


def within(old, new):
    """Fields may have been added since."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


@pytest.mark.parametrize("version", VERSIONS)
def test_it_opens_whole(empty_cluster, version):
    cluster = empty_cluster.add("n1")
    held = install(FORMATS / str(version), cluster)
    for job, was in held.items():
        assert within(was["status"], cluster.json("status", job))
        assert cluster.ok("logs", job).out == was["logs"]
    was_active = len(held) + 1
    cluster.ok("wait", was_active)
    assert cluster.ok("logs", was_active).out == "[0] late\n"
    if version >= 2:
        assert "new fan" in cluster.ok("nodes").out and "new fan" in cluster.ok("events").out
        cluster.ok("undrain", "n1")
    assert cluster.detach("true") == was_active + 1
    assert len(cluster.json("jobs")["jobs"]) == was_active + 1


def test_the_current_format_has_a_fixture_and_the_next_is_refused(empty_cluster):
    coordd, path = empty_cluster.coordd, empty_cluster.coordd.state / "coord.db"
    coordd.close()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (VERSIONS[-1],)
        database.execute(f"PRAGMA user_version = {VERSIONS[-1] + 1}")
    before = path.read_bytes()
    coordd.start()
    assert coordd.await_exit() == 2 and "upgrade coord" in coordd.log
    assert path.read_bytes() == before
