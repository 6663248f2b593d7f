"""coordd, its agents, and coordctl as a user runs it."""
import json
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from .files import contents, find
from .hosts import Loopback
from .processes import BIN, clean_environment, wait_until

SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")


def decoded(data):
    return data.decode(errors="backslashreplace")


class Result:
    def __init__(self, process, stdout, stderr):
        self.code, self.stdout, self.stderr = process.returncode, stdout, stderr
        self.out, self.err = decoded(stdout or b""), decoded(stderr or b"")
        assert not SANITIZER_REPORT.search(self.err), self.err

    def __repr__(self):
        return f"<exit {self.code}\n{self.out[-3000:]}\n{self.err[-3000:]}>"

    def by_rank(self):
        """Standard output's lines, for each rank."""
        lines = {}
        for line in self.out.splitlines():
            rank, text = re.fullmatch(r"\[(\d+)\] (.*)", line).groups()
            lines.setdefault(int(rank), []).append(text)
        return lines

    def environments(self):
        """What each rank printed with `env`."""
        return {
            rank: dict(line.split("=", 1) for line in lines if "=" in line)
            for rank, lines in self.by_rank().items()
        }

    @property
    def cause(self):
        """The last thing that coordctl said."""
        return self.err[self.err.rindex("coordctl: ") :]


def finish(process, seconds=120):
    return Result(process, *process.communicate(timeout=seconds))


class Client:
    """Runs coordctl. Without `config`, that is on this host alone."""

    def __init__(self, directory, config=None, host=Loopback(), env=None):
        self.directory, self.host = directory, host
        self.env = {"HOME": directory / "home", **(env or {})}
        if config:
            self.env["COORD_CONFIG"] = config
        self._started = []

    def start(self, *words, env=None, cwd=None, **popen):
        words = [word if isinstance(word, bytes) else str(word) for word in words]
        process = subprocess.Popen(
            self.host.command(BIN / "coordctl", *words, cwd=cwd or self.directory),
            env={**clean_environment(**self.env), **(env or {})},
            **{
                "stdin": subprocess.DEVNULL,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.PIPE,
                **popen,
            },
        )
        self._started.append(process)
        return process

    def run(self, *words, **options):
        return finish(self.start(*words, **options))

    def ok(self, *words, **options):
        result = self.run(*words, **options)
        assert result.code == 0, result
        return result

    def json(self, command, *words, **options):
        return json.loads(self.ok(command, "-o", "json", *words, **options).out)

    def detach(self, *words, **options):
        return int(self.ok("launch", "--detach", *words, **options).out)

    def state(self, job):
        return self.json("status", job)["state"].removeprefix("JOB_STATE_")

    def await_state(self, job, state):
        wait_until(lambda: self.state(job) == state, f"job {job} is {state}")

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()


class Daemon:
    def __init__(self, program, state, arguments, host, env=None):
        self.program, self.state, self.host = program, state, host
        self.arguments, self.env = [str(word) for word in arguments], env or {}
        self._log = state.with_suffix(".log")
        self.start()

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self.host.command(BIN / self.program, "--state-dir", self.state, *self.arguments),
                env=clean_environment(**self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return decoded(self._log.read_bytes())

    def await_log(self, pattern):
        def found():
            has_exited = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not has_exited, self.log
            return match

        return wait_until(found, f"{self.program} logs {pattern}")

    def await_exit(self):
        return self.process.wait(timeout=60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        if self.process.poll() is None:
            self.process.terminate()
            self.process.send_signal(signal.SIGCONT)
            # An agent that is still waiting to join has nothing to shut down.
            assert self.await_exit() in (0, -signal.SIGTERM), self.log
        assert self.process.returncode in (0, 2, -signal.SIGTERM, -signal.SIGKILL), self.log
        assert not SANITIZER_REPORT.search(self.log), self.log
        logs = contents(find(self.state, "tasks/*/executor.log"))
        assert not any(logs.values()), logs


class Cluster(Client):
    def __init__(self, directory, *arguments, host=Loopback()):
        directory.mkdir(exist_ok=True)
        state = directory / "coordd"
        super().__init__(directory, state / "admin.yaml", host)
        self.coordd = Daemon("coordd", state, [*arguments, "--listen", f"{host.address}:0"], host)
        self.address = self.coordd.await_log(r"listening on (\S+)\n").group(1)
        self.coordd.arguments[-1] = self.address
        self.token = state / "join-token"
        self.agents = {}
        self._daemons = []

    def start_agent(self, state_name, *arguments, host=Loopback(), env=None):
        """Later arguments override these defaults."""
        work = self.directory / "work"
        work.mkdir(exist_ok=True)
        defaults = ["--join", self.address, "--token-file", self.token, "--work-dir", work]
        agent = Daemon(
            "coord-agent", self.directory / state_name, [*defaults, *arguments], host, env
        )
        self._daemons.append(agent)
        return agent

    def add(self, names, *arguments, host=Loopback(), env=None):
        for name in names.split():
            self.agents[name] = self.start_agent(
                name, "--name", name, "--allow-root", *arguments, host=host, env=env
            )
        self.await_nodes(names, "READY")
        return self

    def add_hosts(self, hosts, *arguments):
        """Each takes its host's name."""
        for host in hosts:
            self.agents[host.name] = self.start_agent(
                host.name, "--allow-root", *arguments, host=host
            )
        self.await_nodes(" ".join(host.name for host in hosts), "READY")
        return self

    def user(self, name, *arguments, file=None):
        """A client with a credential of its own, whose id and file it knows."""
        config = self.directory / f"{file or name}.yaml"
        client = Client(self.directory, config, self.host)
        client.id = self.ok("user", "add", name, "--out", config, *arguments).out.strip()
        client.config, client._started = config, self._started
        return client

    def await_nodes(self, names, state):
        def reached():
            listing = self.run("nodes", "-o", "json")
            nodes = json.loads(listing.out)["nodes"] if listing.code == 0 else []
            return set(names.split()) <= {
                n["name"] for n in nodes if n["state"] == f"NODE_STATE_{state}"
            }

        wait_until(reached, f"{names} are {state}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        listing = self.run("jobs", "-o", "json")
        for job in json.loads(listing.out)["jobs"] if listing.code == 0 else []:
            if "exit_code" not in job:
                self.run("stop", "--force", job["id"])
        failures = []
        for daemon in [*self._daemons, self.coordd]:
            try:
                daemon.close()
            except AssertionError as failure:
                failures.append(failure)
            # Jobs outlive their agent, and no test's should outlive the test.
            for orders in find(daemon.state, "tasks/*/orders"):
                with suppress(FileNotFoundError), orders.open("r+b", buffering=0) as fifo:
                    fifo.write(b"K")
            # Nor should the cgroup of an executor that was killed along with its agent.
            for note in find(daemon.state, "tasks/*/cgroup"):
                with suppress(OSError):
                    Path(note.read_text().strip()).rmdir()
        assert not failures, "\n".join(map(str, failures))
