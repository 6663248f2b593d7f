"""A seeded campaign of faults against a cluster that is busy launching, running and stopping jobs.

It goes in rounds. In a gentle one no node is given up on and nothing is destroyed, so every job
must end exactly as it would have without faults. A harsh one adds reboots and full disks, and a
node timeout that silences exceed; there, every job must end in a state that is true.
"""
import json
import random
import signal
import time
from collections import Counter
from dataclasses import dataclass, field

from .cards import Cards
from .cluster import Cluster, finish
from .faults import Clock, SmallDisk, cut_power
from .processes import wait_until
from .spare import leftovers

CARDS = 8
GENTLE = ["kill coordd", "kill agent", "partition", "freeze agent", "clock jump"]
HARSH = GENTLE + ["reboot", "fill a node's disk", "fill the coordinator's disk"]

# Its arguments: a name, and what to do at the end. It leaves a record of all that it does.
RANK = """
me="$0 $COORD_ATTEMPT $RANK"
echo "$me" >> started
setsid sleep 600 &
for line in 1 2 3; do echo "$me $line"; echo "$me $line" >> printed; sleep 0.1; done
[ "$1" = wait ] && wait
kill $!
[ "$1" = fail ] && [ "$RANK" = 0 ] && exit 7
echo "$me" >> succeeded
"""


@dataclass
class Launch:
    name: str
    ending: str
    restarts: int
    process: object
    stops: list = field(default_factory=list)
    _result: object = None

    @property
    def job(self):
        """Its id, once that has been acknowledged."""
        if self._result is None and self.process.poll() is not None:
            self._result = finish(self.process)
        return int(self._result.out) if self._result and self._result.code == 0 else None


class Campaign:
    def __init__(self, network, directory, seed):
        self.network, self.directory, self.random = network, directory, random.Random(seed)
        self.cluster = Cluster(directory, "--node-timeout", "60s", host=network.head)
        self.clocks = {"coordd": Clock(directory / "coordd.clock")}
        self.cluster.coordd.env = self.clocks["coordd"].env
        for number, host in enumerate(network.hosts, 1):
            clock = self.clocks[host.name] = Clock(directory / f"{host.name}.clock")
            cards = Cards(directory / f"{host.name}.cards", "nvidia", f"host={number}")
            self.cluster.add(host.name, host=host, env={**cards.env, **clock.env})
        self.daemons = {"coordd": self.cluster.coordd, **self.cluster.agents}
        self.disks = {name: SmallDisk(daemon) for name, daemon in self.daemons.items()}
        self.faults, self.outcomes = Counter(), Counter()
        self._mendings = {}  # By what is broken: when to mend it, and how.
        self._launched = 0

    def run(self, faults, per_round=25):
        with self.cluster:
            try:
                for number in range(faults // per_round):
                    self._round(per_round, harsh=number % 2 == 1)
            except AssertionError:
                print(dict(self.faults), self.cluster.run("nodes"))
                for name, daemon in self.daemons.items():
                    print(f"--- {name}", *daemon.log.splitlines()[-40:], sep="\n")
                raise
        return f"faults: {dict(self.faults)}\njobs: {dict(self.outcomes)}"

    def _round(self, faults, harsh):
        coordd = self.cluster.coordd
        coordd.kill()
        coordd.arguments[1] = "2s" if harsh else "60s"
        self._mend_all()
        drained = self.random.choice(list(self.cluster.agents)), self.random.randrange(CARDS)
        self.cluster.ok("drain", drained[0], "--cards", drained[1])
        launches = []
        goal = self.faults.total() + faults
        while self.faults.total() < goal:
            if self.random.random() < 0.5:
                launches.append(self._launch())
            if launches and self.random.random() < 0.3:
                self._stop(self.random.choice(launches))
            time.sleep(self.random.uniform(0, 0.2))
            self._mend(time.monotonic())
            self._break(self.random.choice(HARSH if harsh else GENTLE), harsh)
        self._mend_all()
        self._audit_jobs(launches, harsh)
        self._audit_hosts(drained)
        self.cluster.ok("undrain", drained[0], "--cards", drained[1])

    def _launch(self):
        self._launched += 1
        name, ending = f"j{self._launched}", self.random.choice(["exit", "exit", "fail", "wait"])
        restarts = self.random.choice([0, 0, 0, 1])
        process = self.cluster.start(
            *["launch", "--detach", "--wait", "--name", name, "--max-restarts", restarts],
            *["--nodes", self.random.randint(1, 3), "--ranks-per-node", self.random.randint(1, 2)],
            *["sh", "-c", RANK, name, ending],
        )
        return Launch(name, ending, restarts, process)

    def _stop(self, launch):
        if launch.ending == "wait" and launch.job:
            launch.stops.append(self.cluster.start("stop", launch.job))

    def _break(self, kind, harsh):
        name = "coordd" if "coord" in kind else self.random.choice(list(self.cluster.agents))
        if kind == "clock jump":
            name = self.random.choice(list(self.daemons))
        lasting = self.random.uniform(0, 4 if harsh and name != "coordd" else 0.6)
        shift = self.random.choice([-1800, -90, 90, 1800])
        daemon, mend = self.daemons[name], lambda: None
        broken = name, "disk" if "disk" in kind else kind if kind == "partition" else "process"
        if broken in self._mendings:
            return
        if kind.startswith("kill"):
            daemon.kill()
        elif kind == "reboot":
            cut_power(daemon)
        elif kind == "partition":
            self.network.set_plugged_in(daemon.host, False)
            mend = lambda: self.network.set_plugged_in(daemon.host, True)  # noqa: E731
        elif kind == "freeze agent":
            daemon.process.send_signal(signal.SIGSTOP)
            mend = lambda: daemon.process.send_signal(signal.SIGCONT)  # noqa: E731
        elif kind == "clock jump":
            self.clocks[name].shift(shift)
        else:
            self.disks[name].fill()
            mend = self.disks[name].empty
        self._mendings[broken] = time.monotonic() + lasting, mend
        self.faults[kind] += 1

    def _mend(self, now):
        for broken, (due, mend) in list(self._mendings.items()):
            if due <= now:
                mend()
                del self._mendings[broken]
        # As systemd would. A daemon may refuse to start on a full disk, but must not crash.
        for name, daemon in self.daemons.items():
            if (name, "process") not in self._mendings and daemon.process.poll() is not None:
                assert daemon.process.returncode in (-signal.SIGKILL, 2), daemon.log[-3000:]
                daemon.start()

    def _mend_all(self):
        def is_whole():
            self._mend(float("inf"))
            return self.cluster.run("nodes").out.count(" ready ") == len(self.cluster.agents)

        wait_until(is_whole, "all nodes are back")

    def _record(self, name):
        path = self.directory / name
        return path.read_text().splitlines() if path.exists() else []

    def _audit_jobs(self, launches, harsh):
        by_name = {launch.name: launch for launch in launches}
        stopped = set()

        def ended_jobs():
            answered = all(launch.process.poll() is not None for launch in launches)
            listed = self.cluster.json("jobs", "--all")["jobs"]
            jobs = [job for job in listed if job["spec"]["name"] in by_name]
            for job in jobs:
                if by_name[job["spec"]["name"]].ending == "wait" and job["id"] not in stopped:
                    self.cluster.ok("stop", job["id"])
                    stopped.add(job["id"])
            time.sleep(0.2)
            return answered and all("exit_code" in job for job in jobs) and [jobs]

        [jobs] = wait_until(ended_jobs, "every job has ended", 180)
        ids = {job["spec"]["name"]: int(job["id"]) for job in jobs}
        assert len(ids) == len(jobs), "a launch made two jobs"
        for launch in launches:
            assert launch.job in (None, ids.get(launch.name)), f"{launch.name} has been lost"
            for stop in launch.stops:
                finish(stop)
        twice = [rank for rank, count in Counter(self._record("started")).items() if count > 1]
        assert not twice
        for job in jobs:
            self._audit_job(job, by_name[job["spec"]["name"]], harsh)

    def _audit_job(self, job, launch, harsh):
        state = job["state"].removeprefix("JOB_STATE_")
        self.outcomes[f"{state.lower()}{' after a restart' if job['attempt'] else ''}"] += 1
        last_attempt = f"{launch.name} {job['attempt']} "
        succeeded = sum(line.startswith(last_attempt) for line in self._record("succeeded"))
        if state == "SUCCEEDED":
            assert succeeded == job["world_size"], job
        else:
            assert job["cause"]["summary"], job
        assert state != "STOPPED" or launch.ending == "wait", job
        assert job["exit_code"] != 7 or launch.ending == "fail", job

        logged = self._await_logs(job, harsh).splitlines()
        assert len(set(logged)) == len(logged), logged
        if harsh:
            return
        expected = {"exit": (0, 0), "fail": (7, launch.restarts), "wait": (143, 0)}[launch.ending]
        # A stop that was never acknowledged may have reached the nodes, but not the store.
        half_stopped = any(stop.returncode != 0 for stop in launch.stops)
        assert (job["exit_code"], job["attempt"]) == expected or half_stopped, job
        printed = [line for line in self._record("printed") if line.startswith(launch.name + " ")]
        assert set(printed) <= set(logged), job

    def _await_logs(self, job, harsh):
        """A node can look ready on a connection that a fault has doomed, and then be away again."""
        logs = None

        def are_whole():
            nonlocal logs
            logs = self.cluster.run("logs", "--no-prefix", job["id"])
            return logs.code == 0 or (harsh and "never ran there" in logs.err)

        try:
            wait_until(are_whole, f"the logs of job {job['id']} can be read")
        except AssertionError as error:
            raise AssertionError(f"{error}: {logs}") from None
        return logs.out

    def _audit_hosts(self, drained):
        hosts = self.network.hosts

        def cards_not_free():
            return [
                (node["name"], card["index"], card["holder"], bool(card["excluded"]))
                for node in json.loads(self.cluster.run("topo", "-o", "json").out)["nodes"]
                for card in node["cards"]
                if card["holder"] or card["excluded"] or card["unusable"]
            ]

        try:
            wait_until(lambda: not leftovers(hosts), "no process is left")
            wait_until(lambda: cards_not_free() == [(*drained, "", True)], "the cards are free")
        except AssertionError as error:
            raise AssertionError(f"{error}: {leftovers(hosts)} {cards_not_free()}") from None
