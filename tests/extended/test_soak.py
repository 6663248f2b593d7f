"""Ten thousand jobs in a row leave the daemons as they found them."""
import os
import subprocess

import pytest

from harness.processes import BIN, clean_environment, status_field, wait_until
from harness.spare import await_spare

# The first are not judged: history fills up over a thousand jobs, and SQLite's cache with it.
WARM_UP = 2000
JOBS = 10000


def usage(daemon):
    pid = daemon.process.pid
    disk = subprocess.run(["du", "-sk", daemon.state], capture_output=True).stdout
    return {
        "memory": int(status_field(pid, "VmRSS").split()[0]),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "disk": int(disk.split()[0]),
    }


@pytest.mark.timeout(3600)
def test_memory_descriptors_and_disk_stay_flat(empty_cluster):
    cluster = empty_cluster.add("n1")
    daemons = [cluster.coordd, cluster.agents["n1"]]
    launch = [BIN / "coordctl", "launch", "sh", "-c", "echo $COORD_JOB_ID; exit $0"]
    samples = {}
    for job in range(1, JOBS + 1):
        code = 3 if job % 10 == 0 else 0
        result = subprocess.run(
            [*launch, str(code)], env=clean_environment(**cluster.env), capture_output=True
        )
        assert (result.returncode, result.stdout) == (code, b"[0] %d\n" % job), result.stderr
        if job % WARM_UP == 0:
            wait_until(lambda: len(os.listdir(daemons[1].state / "tasks")) <= 1010, "it has pruned")
            await_spare(daemons[1])  # It costs the agent three descriptors.
            samples[job] = [usage(daemon) for daemon in daemons]
            print(job, "jobs: coordd", samples[job][0], "coord-agent", samples[job][1])
    for before, after in zip(samples[WARM_UP], samples[JOBS]):
        assert after["descriptors"] <= before["descriptors"] + 2
        assert after["memory"] <= before["memory"] * 1.1 and after["disk"] <= before["disk"] * 1.1
    assert not os.listdir(cluster.directory / "work")
