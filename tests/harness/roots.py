"""Root file systems for trying packages. Each has mounts, processes and a network of its own."""
import os
import shutil
import subprocess
from pathlib import Path

from .cluster import Result
from .processes import PATH, wait_until

# Nothing in the root can change this host's kernel settings.
MOUNTS = """
mount --bind "$1" "$1" && cd "$1" && shift
mkdir -p proc sys dev run tmp && chmod 1777 tmp
mount -t proc proc proc && mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t tmpfs -o mode=755 tmpfs dev && mkdir -m 1777 dev/shm && ln -s /proc/self/fd dev/fd
mkdir dev/pts && mount -t devpts -o newinstance devpts dev/pts && ln -s pts/ptmx dev/ptmx
for name in full null random tty urandom zero; do
  touch dev/$name && mount --bind /dev/$name dev/$name
done
ip link set lo up && hostname box && echo box >etc/hostname
"""
NAMESPACES = "--mount --pid --net --uts --ipc --fork --kill-child".split()


def run(*words, seconds=280, **options):
    words = [str(word) for word in words]
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, **options
    )
    return Result(done, done.stdout, done.stderr)


def ok(*words, **options):
    result = run(*words, **options)
    assert result.code == 0, result
    return result.out


def run_in_root(root, script, qemu=None):
    """Runs a shell script in `root`. With `qemu`, programs for aarch64 run there too."""
    namespaces, set_up = NAMESPACES, MOUNTS
    if qemu:
        # Since Linux 6.7, a user namespace has a table of interpreters of its own.
        namespaces = ["--user", "--map-root-user", *NAMESPACES]
        elf = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
        mask = r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff"
        set_up += f"""
            mount -t binfmt_misc binfmt_misc run
            printf %s ':aarch64:M::{elf}:{mask}:{qemu}:F' >run/register
        """
    command = ["sh", "-ec", set_up + 'exec chroot . /bin/sh -ec "$1"', "sh", root, script]
    return run("unshare", *namespaces, *command, env={"PATH": PATH, "HOME": "/tmp"})


def bare_debian(root):
    """Puts a minimal Debian 12 with systemd in `root`."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "coord-tests"
    kept, partial = cache / "bookworm", cache / "bookworm.partial"
    if not kept.exists():
        shutil.rmtree(partial, ignore_errors=True)
        cache.mkdir(parents=True, exist_ok=True)
        mirror = os.environ.get("COORD_DEBIAN_MIRROR", "http://deb.debian.org/debian")
        debootstrap = ["debootstrap", "--variant=minbase", "--include=systemd"]
        ok("unshare", "--mount", *debootstrap, "bookworm", partial, mirror, seconds=1800)
        partial.rename(kept)
    ok("cp", "-a", kept, root)


class BootedRoot:
    """`root` with its systemd running."""

    def __init__(self, root):
        unified = ok("findmnt", "--noheadings", "-t", "cgroup2", "-o", "TARGET").split()[0]
        own = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
        self._cgroup = Path(f"{unified}{own}/coord-test-{os.getpid()}")
        self._cgroup.mkdir()
        boot = (
            MOUNTS
            + """
            mount -t cgroup2 cgroup2 sys/fs/cgroup
            pivot_root . mnt && umount -l /mnt
            exec setpriv --bounding-set=-sys_boot,-sys_module,-sys_rawio,-sys_time \
                /lib/systemd/systemd
            """
        )
        self._unshare = subprocess.Popen(
            ["sh", "-ec", f'echo $$ >{self._cgroup}/cgroup.procs; exec "$@"', "sh"]
            + ["unshare", "--cgroup", *NAMESPACES, "sh", "-ec", boot, "sh", root],
            env={"PATH": PATH, "container": "other"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        children = Path(f"/proc/{self._unshare.pid}/task/{self._unshare.pid}/children")
        self._init = int(wait_until(children.read_text, "the root has a first process"))
        self._is_systemd = lambda: Path(f"/proc/{self._init}/comm").read_text() == "systemd\n"

    def await_boot(self):
        wait_until(self._is_systemd, "systemd has started")
        self.await_success("systemctl is-active multi-user.target")

    def _words(self, script):
        return ["nsenter", "--all", "--target", self._init, "sh", "-ec", script]

    def run(self, script):
        return run(*self._words(script), env={"PATH": PATH})

    def ok(self, script):
        return ok(*self._words(script), env={"PATH": PATH}).strip()

    def await_success(self, script):
        wait_until(lambda: self.run(script).code == 0, f"{script} succeeds")

    def close(self):
        print(self.run("journalctl --no-pager -u 'coord*'").out)  # Shown if the test has failed.
        self._unshare.kill()
        self._unshare.wait()
        events = self._cgroup / "cgroup.events"
        wait_until(lambda: "populated 0" in events.read_text(), "the root's processes are gone")
        for directory, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(directory)
