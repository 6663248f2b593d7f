"""Sound hosts get no finding, however busy the machine is."""
import json
import os
import subprocess
from collections import Counter

import pytest

RUNS = 50


@pytest.mark.timeout(1800)
def test_sound_hosts_give_no_finding_on_a_busy_machine(four_hosts):
    # As many as it takes to have two runnable processes for each CPU.
    missing = round(2 * len(os.sched_getaffinity(0)) - os.getloadavg()[0])
    burners = [subprocess.Popen(["sha256sum", "/dev/zero"]) for _ in range(missing)]
    rounds = Counter()
    try:
        for _ in range(RUNS):
            report = json.loads(four_hosts.ok("check", "-o", "json").out)
            assert report["findings"] == [] and len(report["good"]) == 4
            rounds[report["rounds"]] += 1
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()
    print(f"\nload {os.getloadavg()[1]:.0f}; runs by their rounds: {dict(sorted(rounds.items()))}")
