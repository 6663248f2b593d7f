"""Times coordctl ranktable on made-up hosts of 8 cards, from the command's start to its exit."""
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness.processes import BIN

RUNS = 5


def measure(words, directory, output):
    """The medians of wall and CPU time in milliseconds, and of peak memory in MiB."""
    runs = []
    for _ in range(RUNS):
        with (directory / output).open("wb") as file:
            start = time.perf_counter()
            process = subprocess.Popen(
                [BIN / "coordctl", "ranktable", *words], cwd=directory, stdout=file
            )
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == 0, words[0]
        runs.append((1e3 * wall, 1e3 * (usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024))
    return [statistics.median(column) for column in zip(*runs)]


def main():
    print("Devices  Command   Wall ms  CPU ms  Peak MiB")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        files = [f"n{host}.conf" for host in range(10_000)]
        for host, file in enumerate(files):
            lines = [f"address_{i}=10.{i}.{host // 250}.{host % 250 + 1}\n" for i in range(8)]
            (directory / file).write_text("".join(lines))
        for hosts in (1_000, 2_500, 10_000):
            for words, output in [
                (["generate", "--hccn-conf", *files[:hosts]], "table.json"),
                (["validate", "table.json"], "verdict"),
            ]:
                wall, cpu, memory = measure(words, directory, output)
                print(f"{8 * hosts:7}  {words[0]:8}  {wall:7.0f}  {cpu:6.0f}  {memory:8.0f}")


if __name__ == "__main__":
    main()
