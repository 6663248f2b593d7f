"""The tarball that COORD_TARBALL names, on glibc 2.28 and nothing else."""
import os
import platform
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from harness.mpi import build_sum
from harness.processes import clean_environment
from harness.roots import BootedRoot, bare_debian, ok, run_in_root

pytestmark = [pytest.mark.root, pytest.mark.timeout(1800)]

TARBALL = Path(os.environ["COORD_TARBALL"])
TOOLCHAIN = Path(os.environ["COORD_TOOLCHAIN"])
ARCHITECTURE = TOOLCHAIN.name
NATIVE = ARCHITECTURE == platform.machine()
GLIBC = re.compile(r"ld-linux.*|lib(c|dl|m|pthread|resolv|rt|util)\.so\.\d")


def unpack(prefix):
    prefix.mkdir(parents=True)
    ok("tar", "-xf", TARBALL, "--strip-components=1", "-C", prefix)
    return prefix


@pytest.fixture
def prefix(tmp):
    return unpack(tmp / "root/opt/coord")


@pytest.fixture
def on_old_host(prefix, tmp):
    """Runs a script in a root that has glibc 2.28, BusyBox and the tarball."""
    root = tmp / "root"
    sysroot = TOOLCHAIN / f"tools/{ARCHITECTURE}-conda-linux-gnu/sysroot"
    for folder in "bin", "etc", "lib64", "var/tmp":
        (root / folder).mkdir(parents=True)
    (root / "lib").symlink_to("lib64")
    for library in (sysroot / "lib64").iterdir():
        if GLIBC.fullmatch(library.name) or library.name == "libnss_files.so.2":
            shutil.copy(library, root / "lib64")
    for loader in sysroot.glob("lib/ld-linux*"):
        shutil.copy(loader, root / "lib64")
    shutil.copy(shutil.which("busybox"), root / "bin")
    ok("chroot", root, "/bin/busybox", "--install", "-s", "/bin")
    (root / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\n")

    def run(script):
        qemu = None if NATIVE else TOOLCHAIN / "qemu"
        result = run_in_root(root, "export PATH=/opt/coord/bin:/bin; " + script, qemu)
        assert result.code == 0, result
        return result.out

    assert "version 2.28" in run("/lib64/libc.so.6")
    return run


def test_it_needs_only_itself_and_glibc_2_28(prefix):
    files = [*prefix.glob("bin/*"), *prefix.glob("lib/coord/*")]
    assert {"coordctl", "libstdc++.so.6"} <= {file.name for file in files}
    for file in files:
        headers = ok("readelf", "--wide", "--dynamic", "--version-info", file)
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", headers)
        lacking = [name for name in needed if not (prefix / "lib/coord" / name).exists()]
        assert all(map(GLIBC.fullmatch, lacking)), file
        assert all(int(minor) <= 28 for minor in re.findall(r"Name: GLIBC_2\.(\d+)", headers)), file
        paths = re.findall(r"\((R(?:UN)?PATH)\).*\[(.*)\]", headers)
        if file.parent.name == "bin":
            assert paths == [("RPATH", "$ORIGIN/../lib/coord")], file
        assert all(
            path.startswith("$ORIGIN") for _, some in paths for path in some.split(":")
        ), file
    assert not any(GLIBC.fullmatch(file.name) for file in files)
    assert (prefix / "share/man/man1/coordctl-launch.1").exists()


def test_it_looks_for_nothing_where_it_was_built(prefix):
    # OpenSSL and PMIx would load settings and code from there. Headers' names are harmless.
    pattern = re.escape(bytes(TOOLCHAIN)) + rb"/\w+/(?:etc|lib/(?!gcc)|ssl)[\w/.-]*\0"
    for file in [*prefix.glob("bin/*"), *prefix.glob("lib/coord/*")]:
        assert re.findall(pattern, file.read_bytes()) == [], file


def test_a_cluster_runs_a_job_on_glibc_2_28(on_old_host):
    said = on_old_host(
        """
        coordd --state-dir /tmp/d --listen 127.0.0.1:7410 &
        until [ -e /tmp/d/admin.yaml ]; do kill -0 $!; sleep 0.1; done
        export COORD_CONFIG=/tmp/d/admin.yaml
        for name in a b; do
          coord-agent --state-dir /tmp/$name --name $name --join 127.0.0.1 --allow-root \
            --token-file /tmp/d/join-token &
        done
        until [ "$(coordctl nodes | grep -cw ready)" = 2 ]; do kill -0 $!; sleep 0.1; done
        coordctl topo -o json | grep -m 1 architecture
        coordctl launch --nodes 2 --cards none sh -c 'echo $RANK of $WORLD_SIZE' | sort
        coordctl launch --cards none --framework mpi sh -c '
          for request in "init pmi_version=1" finalize; do
            echo cmd=$request >&$PMI_FD; head -n 1 <&$PMI_FD
          done'
        """
    )
    assert f'"architecture": "{ARCHITECTURE}"' in said
    assert "[0] 0 of 2\n[1] 1 of 2\n" in said
    assert "[0] cmd=finalize_ack" in said


def test_its_libraries_and_a_jobs_own_stay_apart(prefix, on_old_host, tmp):
    own = tmp / "root/own"
    own.mkdir()
    for library in prefix.glob("lib/coord/*"):
        (own / library.name).write_text("Loading this would fail.")
    said = on_old_host("LD_LIBRARY_PATH=/own coordctl launch --cards none --no-prefix env")
    assert [
        line for line in said.splitlines() if line.startswith("LD_") or "/opt/coord/lib" in line
    ] == ["LD_LIBRARY_PATH=/own"]


if NATIVE:

    @pytest.mark.parametrize("library", ["openmpi", "mpich"])
    def test_mpi_programs_run(prefix, tmp, library):
        words = ["launch", "-n", "2", "--cards", "none", "--framework", "mpi"]
        ok(
            prefix / "bin/coordctl",
            *words,
            build_sum(library, tmp),
            2,
            cwd=tmp,
            env=clean_environment(HOME=tmp),
        )

    def test_setup_makes_units_that_start(tmp):
        bare_debian(tmp / "root")
        unpack(tmp / "root/opt/coord")
        with closing(BootedRoot(tmp / "root")) as host:
            host.await_boot()
            host.ok("chmod g+w /opt")
            assert "/opt must belong to root" in host.run("/opt/coord/share/coord/setup").err
            host.ok(
                """
                chmod g-w /opt && /opt/coord/share/coord/setup
                echo 'advertise = 127.0.0.1' >>/etc/coord/coordd.conf
                printf 'join = 127.0.0.1\nallow-root = true\n' >>/etc/coord/agent.conf
                /opt/coord/share/coord/setup
                systemctl enable --now coordd
                cp /var/lib/coordd/join-token /etc/coord/
                systemctl enable --now coord-agent
                test -e /usr/local/share/man/man1/coordd.1
                test -e /usr/local/share/zsh/site-functions/_coordctl
                """
            )
            coordctl = "coordctl --config /var/lib/coordd/admin.yaml"
            host.await_success(f"{coordctl} nodes | grep -w ready")
            assert host.ok(f"{coordctl} launch --cards none hostname") == "[0] box"
