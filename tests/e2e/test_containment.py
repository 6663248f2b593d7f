"""What a rank is held in and to, and programs on one host that do not match."""
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest

from harness.cluster import Cluster
from harness.hosts import After
from harness.processes import BIN, is_alive, parent_of, read_pids, wait_until


def cgroup_of(pid):
    [line] = [x for x in Path(f"/proc/{pid}/cgroup").read_text().splitlines() if x[:3] == "0::"]
    hybrid = Path("/sys/fs/cgroup/unified")
    return (hybrid if hybrid.exists() else hybrid.parent) / line.removeprefix("0::/")


@pytest.fixture
def contained(empty_cluster):
    if "jobs get no cgroups" in empty_cluster.add("n1").agents["n1"].log:
        pytest.skip("needs a cgroup of version 2 to write to")
    return empty_cluster


def start_with_daemon(cluster, pids):
    """A job whose rank has left a process in a session of its own. Returns the job and both."""
    daemon = f"setsid sh -c 'touch {pids}/$$; exec sleep 300' &"
    job = cluster.detach("sh", "-c", f"({daemon}); exec sleep 300")
    [daemon] = read_pids(pids, 1)
    cluster.await_state(job, "RUNNING")
    return job, cluster.json("status", job)["tasks"][0]["ranks"][0]["pid"], daemon


def test_a_job_has_a_cgroup_of_its_own_that_goes_with_it(contained, pids):
    job, rank, daemon = start_with_daemon(contained, pids)
    cgroup = cgroup_of(rank)
    assert cgroup.parent == cgroup_of(contained.agents["n1"].process.pid)
    members = (cgroup / "cgroup.procs").read_text
    wait_until(lambda: set(map(int, members().split())) == {rank, daemon}, "only those two are in")
    other = contained.ok("launch", "grep", "^0::", "/proc/self/cgroup").out.strip()
    assert "/coord-" in other and not other.endswith(cgroup.name)
    (cgroup / "made-by-the-job").mkdir()
    contained.ok("stop", job)
    for path in cgroup, cgroup.with_name(other.rsplit("/")[-1]):
        wait_until(lambda: not path.exists(), f"{path} is gone")


@pytest.mark.parametrize("agent_too", [False, True])
def test_nothing_outlives_the_killing_of_both_executor_processes(contained, pids, agent_too):
    job, rank, daemon = start_with_daemon(contained, pids)
    cgroup, executors = cgroup_of(rank), [parent_of(rank), parent_of(parent_of(rank))]
    if agent_too:
        contained.agents["n1"].kill()
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in executors:
            os.kill(pid, number)
    if agent_too:
        wait_until(lambda: not is_alive(rank), "the rank has died")
        assert is_alive(daemon)
        contained.agents["n1"].start()
    assert "executor ended without a word" in contained.run("wait", job).err
    assert not is_alive(daemon) and not cgroup.exists()


@pytest.mark.root
def test_ranks_get_the_users_limits_and_not_the_agents(tmp):
    (tmp / "limits.d").mkdir()
    (tmp / "limits.d/50.conf").write_text(
        "daemon soft nofile 300\n* soft nproc 5000\n@nogroup - nproc 4000\n* hard memlock 1\n"
    )
    host = After(f"ulimit -Sn 700; mount --bind {tmp}/limits.d /etc/security/limits.d")
    memlock = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    memlock = "unlimited" if memlock == resource.RLIM_INFINITY else str(memlock // 1024)
    with Cluster(tmp) as cluster:
        cluster.add("n1", host=host)
        soft, hard = resource.prlimit(cluster.agents["n1"].process.pid, resource.RLIMIT_NOFILE)
        assert soft == hard > 700
        show = ["launch", "bash", "-c", "ulimit -Sn; ulimit -Su; ulimit -Sl"]
        assert cluster.user("daemon").ok(*show).by_rank()[0] == ["300", "5000", memlock]
        assert cluster.user("nobody").ok(*show).by_rank()[0] == ["700", "4000", memlock]
        assert cluster.ok(*show).by_rank()[0][0] == "700"


@pytest.mark.root
def test_a_kill_is_put_down_to_memory_if_the_kernel_has_counted_one(tmp):
    """The kernel's counter is a stand-in: no test may run the host out of memory."""
    (tmp / "vmstat").write_text("oom_kill 7\n")
    with Cluster(tmp) as cluster:
        cluster.add("n1", "--cgroup", "none", host=After(f"mount --bind {tmp}/vmstat /proc/vmstat"))
        assert "the kernel" not in cluster.run("launch", "sh", "-c", "kill -9 $$").cause
        result = cluster.run("launch", "sh", "-c", "echo oom_kill 8 > vmstat; kill -9 $$")
        assert "(Killed); out of memory: the kernel has killed 1 process on this" in result.cause


@pytest.mark.root
def test_a_users_scripts_and_on_failure_command_run_as_that_user(empty_cluster, tmp):
    (tmp / "seen").mkdir()
    (tmp / "seen").chmod(0o777)
    (tmp / "setup.sh").write_text(f"touch {tmp}/seen/setup\n")
    (tmp / "job.yaml").write_text(f"setup:\n  - {tmp}/setup.sh\n")
    user = empty_cluster.add("n1").user("nobody")
    user.run("launch", "-f", tmp / "job.yaml", "--on-failure", "touch seen/hook", "false")
    wait_until((tmp / "seen/hook").exists, "the command has run")
    assert [(tmp / "seen" / name).owner() for name in ("setup", "hook")] == ["nobody"] * 2


@pytest.mark.root
def test_an_agent_and_its_programs_of_another_version_say_so(tmp):
    real = shutil.copy(BIN / "coord-executor", tmp), shutil.copy(BIN / "coord-discover", tmp)
    (tmp / "executor").write_text(f"#!/bin/sh\nexec {real[0]} 0.0.1\n")
    (tmp / "discover").write_text(f'#!/bin/sh\nCOORD_STARTER_VERSION=0.0.1 exec {real[1]} "$@"\n')
    mounts = []
    for name in "executor", "discover":
        (tmp / name).chmod(0o755)
        mounts.append(f"mount --bind {tmp / name} {BIN}/coord-{name}")
    with Cluster(tmp) as cluster:
        cluster.add("n1", host=After("; ".join(mounts)))
        assert "was started by version 0.0.1" in cluster.json("topo")["nodes"][0]["problems"][0]
        cause = cluster.run("launch", "true").cause
        assert "coord-executor is version" in cause and "restart the agent" in cause
        for log in cluster.agents["n1"].state.glob("tasks/*/executor.log"):
            log.unlink()
