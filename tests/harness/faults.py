"""What can happen to a host."""
import signal
import struct
import subprocess
import time

from .processes import BUILD, clean_environment


class Clock:
    """A wall clock for the processes that are given `env`."""

    def __init__(self, path):
        self._path = path
        path.write_bytes(bytes(8))
        self.env = {
            "LD_PRELOAD": BUILD / "fakes/libshifted_clock.so",
            "COORD_CLOCK_SHIFT": path,
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }

    def shift(self, seconds):
        with self._path.open("r+b", buffering=0) as file:
            file.write(struct.pack("q", seconds))


class SmallDisk:
    """Moves a daemon's state to a file system that only its host sees, and that can fill up."""

    def __init__(self, daemon):
        self._host, self._filler = daemon.host, daemon.state / "filler"
        daemon.kill()
        move = 'cd "$0"; mount -t tmpfs -o size=24M,mode=700 disk "$0"; cp -a . "$0"'
        self._host.run("sh", "-ec", move, daemon.state)
        daemon.start()

    def fill(self, leave=0):
        fill = self._host.command("sh", "-c", 'cat /dev/zero >> "$0"', self._filler)
        assert (
            b"No space"
            in subprocess.run(fill, env=clean_environment(), stderr=subprocess.PIPE).stderr
        )
        self._host.run("truncate", f"--size=-{leave}", self._filler)

    def empty(self):
        self._host.run("rm", "-f", self._filler)


class Rebooted:
    """A namespace host whose uptime counts from now."""

    def __init__(self, host):
        self._host = host
        # unshare takes only whole seconds. And as a real host does, this one stays down for longer
        # than an order takes to arrive, or one from before would seem younger than the boot.
        self._uptime = int(time.clock_gettime(time.CLOCK_BOOTTIME)) + 2
        while time.clock_gettime(time.CLOCK_BOOTTIME) < self._uptime:
            time.sleep(0.01)

    def command(self, *words, cwd=None):
        shifted = ["unshare", "--time", f"--boottime=-{self._uptime}", *words]
        return self._host.command(*shifted, cwd=cwd)

    def __getattr__(self, name):
        return getattr(self._host, name)


def cut_power(agent):
    """Ends everything on the agent's host. Starting the agent again is then a boot."""
    host = getattr(agent.host, "_host", agent.host)
    agent.process.send_signal(signal.SIGSTOP)  # One that is just starting is not on its host yet.
    host.kill_all()
    agent.kill()
    agent.host = Rebooted(host)
