"""The .deb under a real systemd in a bare Debian root, and a build from a clone."""
import os
import shutil
from contextlib import closing

import pytest

from harness.processes import ROOT, clean_environment
from harness.roots import BootedRoot, bare_debian, ok

pytestmark = [pytest.mark.root, pytest.mark.timeout(3600)]

AS_ANN = "runuser -u ann -- env -C /home/ann HOME=/home/ann "


@pytest.fixture
def host(tmp):
    """It has the package, with only what that declares, and the user ann."""
    root = tmp / "root"
    bare_debian(root)
    shutil.copy(os.environ["COORD_DEB"], root / "coord.deb")
    # This is the one step with a network.
    install = "apt-get update -qq && apt-get install -y -qq --no-install-recommends /coord.deb"
    ok("chroot", root, "sh", "-ec", install, seconds=1800)
    with closing(BootedRoot(root)) as booted:
        booted.await_boot()
        booted.ok("useradd --create-home ann")
        yield booted


def unit(host, name, key):
    return host.ok(f"systemctl show --value -p {key} {name}")


def test_the_deb_from_installing_to_purging(host):
    assert host.ok("cd /lib/systemd/system; systemd-analyze verify --man=no coord* 2>&1") == ""
    host.ok("systemd-analyze security --threshold=25 coordd")
    assert host.run("systemctl is-enabled coordd coord-agent").out.split() == ["disabled"] * 2
    assert host.ok(AS_ANN + "coordctl launch --cards none id -un") == "[0] ann"

    assert host.run("systemctl start coord-agent").code != 0
    host.await_success("journalctl -u coord-agent | grep -e '--join is required'")
    host.ok("systemctl stop coord-agent")

    host.ok("systemctl enable --now coordd")
    assert host.ok(f"stat -c %U /proc/{unit(host, 'coordd', 'MainPID')}") == "coordd"
    host.await_success("journalctl -u coordd | grep 'to run jobs as root,'")
    # The steps of docs/install.md.
    host.ok(
        """
        printf 'admin-user = ann\nadvertise = 127.0.0.1\n' >>/etc/coord/coordd.conf
        systemctl restart coordd
        runuser -u ann -- mkdir -p /home/ann/.config/coord
        install -m 600 -o ann /var/lib/coordd/admin.yaml /home/ann/.config/coord/config.yaml
        install -m 600 /var/lib/coordd/join-token /etc/coord/
        echo 'join = 127.0.0.1:7410' >>/etc/coord/agent.conf
        systemctl enable --now coord-agent
        """
    )
    host.await_success(AS_ANN + "coordctl nodes | grep -w ready")
    assert host.ok(AS_ANN + "coordctl launch --cards none id -un") == "[0] ann"
    assert host.run(AS_ANN + "coordctl launch --cards none cat /var/lib/coordd/ca.key").code == 1

    cgroup = host.ok(AS_ANN + "coordctl launch --cards none grep 0:: /proc/self/cgroup")
    assert cgroup.startswith("[0] 0::/system.slice/coord-agent.service/coord-")

    def start_job(name):
        script = f"touch {name}.began; until [ -e {name}.go ]; do sleep 0.1; done; touch {name}.end"
        job = host.ok(AS_ANN + f"coordctl launch --cards none -d sh -c '{script}; exit 7'")
        host.await_success(f"test -e /home/ann/{name}.began")
        return job

    job = start_job("first")
    kept = "sha256sum /var/lib/coordd/ca.key /var/lib/coord-agent/node.yaml"
    keys, options = host.ok(kept), host.ok("cat /etc/coord/*.conf")
    daemons = ["coordd", "coord-agent"]
    for disturbance in [
        "systemctl restart coordd coord-agent",
        "systemctl kill --kill-whom=main -s KILL coordd coord-agent",
        "dpkg -i /coord.deb",
    ]:
        before = {name: unit(host, name, "MainPID") for name in daemons}
        host.ok(disturbance)
        for name, pid in before.items():
            host.await_success(
                f"[ $(systemctl show --value -p MainPID {name}) != {pid} ] && "
                f"systemctl is-active {name}"
            )
    host.ok("touch /home/ann/first.go")
    assert host.run(AS_ANN + f"coordctl wait {job}").code == 7
    assert host.ok("cat /etc/coord/*.conf") == options

    start_job("second")
    host.ok("dpkg --remove coord")
    assert [unit(host, name, "MainPID") for name in daemons] == ["0", "0"]
    assert host.ok("cat /etc/coord/*.conf") == options
    assert "/var/lib/coordd holds keys" in host.ok("dpkg --purge coord")
    assert host.ok("ls /etc/coord; find /etc/systemd -name 'coord*'") == "join-token"
    assert host.ok(kept) == keys
    host.ok("touch /home/ann/second.go")
    host.await_success("test -e /home/ann/second.end")


def test_a_clone_builds_and_runs_a_job_from_outside_the_checkout(tmp):
    clone, prefix = tmp / "clone", tmp / "prefix"
    ok("git", "clone", ROOT.as_uri(), clone)
    # The compiler's cache may answer for files that this checkout has built.
    options = {"cwd": clone, "env": {**os.environ, "CCACHE_BASEDIR": str(clone)}, "seconds": 3500}
    ok(
        "cmake",
        "--preset",
        "default",
        *os.environ.get("COORD_CMAKE_OPTIONS", "").split(),
        **options,
    )
    ok("cmake", "--build", "build", **options)
    ok("cmake", "--install", "build", "--prefix", prefix, **options)
    shutil.rmtree(clone)
    words = ["launch", "-n", "2", "--cards", "none", "printenv", "RANK"]
    said = ok(prefix / "bin/coordctl", *words, cwd=tmp, env=clean_environment(HOME=tmp))
    assert sorted(said.splitlines()) == ["[0] 0", "[1] 1"]
