"""Made-up hosts of 8 Ascend cards, which tests/bench/load connects to a real coordd."""
import json
import subprocess

from .processes import BUILD, clean_environment, wait_until

CARDS = 8
PATIENCE = 600


class Load:
    def __init__(self, cluster, hosts):
        self.cluster, self.hosts = cluster, hosts
        self.process = subprocess.Popen(
            [BUILD / "bench/load_generator", cluster.address, cluster.token, str(hosts)],
            env=clean_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.tell("count")  # It has made its keys.

    def tell(self, command):
        """Returns the generator's counts."""
        print(command, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def await_counts(self, **least):
        def reached():
            counts = self.tell("count")
            return all(counts[name] >= value for name, value in least.items())

        wait_until(reached, f"the hosts count {least}", PATIENCE)

    def join(self):
        self.tell("join")
        self.await_counts(ready=self.hosts)

    def scatter(self):
        self.tell("scatter")
        self.await_counts(ready=self.hosts)

    def restart_coordd(self):
        """Returns when every host is back."""
        greetings = self.tell("count")["greetings"]
        self.cluster.coordd.kill()
        self.cluster.coordd.start()
        self.await_counts(ready=self.hosts, greetings=greetings + self.hosts)

    def start_job(self, *options):
        """On every host, until it is stopped."""
        job = self.cluster.detach("--nodes", self.hosts, *options, "sleep")
        self.await_counts(running=self.hosts)

        def is_running():
            states = {int(job["id"]): job["state"] for job in self.cluster.json("jobs")["jobs"]}
            return states[job] == "JOB_STATE_RUNNING"

        wait_until(is_running, f"job {job} runs", PATIENCE)
        return job

    def fence(self, bytes_per_host):
        passed = self.tell("count")["fences_passed"]
        self.tell(f"fence {bytes_per_host}")
        self.await_counts(fences_passed=passed + self.hosts)

    def plan_check(self):
        """Runs a check until it has planned its first round, and returns what it says of that."""
        check = self.cluster.start("check")
        line = next(line for line in check.stderr if b"round 1:" in line)
        check.terminate()
        check.communicate()
        return line.decode()

    @property
    def lost(self):
        return self.cluster.coordd.log.count(" is lost: ")

    def close(self):
        self.process.kill()
        self.process.communicate()
