"""Real MPI programs, with no mpirun."""
import os
import re
import shlex
import signal
from pathlib import Path

import pytest

from harness.cluster import Cluster, finish
from harness.files import find
from harness.mpi import COMPILERS, build_sum
from harness.processes import BIN, PYTHON, is_alive, parent_of, read_pids, status_field, wait_until

LAUNCH = ["launch", "--cards", "none", "--ranks-per-node", 2]
MPI = [*LAUNCH, "--framework", "mpi"]
# The test hosts share this machine's few cores, and a rank that waits would otherwise spin.
YIELD = ["-e", "OMPI_MCA_mpi_yield_when_idle=1"]
# Alone, Open MPI 5 leaves its shared-memory segment behind.
NO_SEGMENT = "OMPI_MCA_btl=self"


@pytest.fixture(params=COMPILERS)
def program(request, tmp):
    return build_sum(request.param, tmp)


@pytest.fixture(autouse=True)
def no_files_are_left(tmp):
    before = set(os.listdir("/dev/shm"))
    yield
    ours = ["mpich_shm", *(task.name for task in find(tmp, "**/tasks/*"))]
    added = set(os.listdir("/dev/shm")) - before
    assert [name for name in added if any(part in name for part in ours)] == []
    assert list(tmp.glob("work/*")) == []


def sums(*ranks_on_nodes):
    """What the ranks print."""
    size = sum(ranks_on_nodes)
    neighbours = [count for count in ranks_on_nodes for _ in range(count)]
    return {
        rank: [f"rank {rank} of {size}, {here} here, sum {size * (size + 1) // 2}"]
        for rank, here in enumerate(neighbours)
    }


def test_four_hosts_of_two_ranks_get_the_sum(four_hosts, program):
    result = four_hosts.ok(*MPI, *YIELD, "--hosts", "h3,h1,h4,h2", program, 8)
    assert result.by_rank() == sums(2, 2, 2, 2) and "[0]" not in result.err


def test_mpiruns_flags_need_no_cluster(bare_hosts, program):
    flags = ["-np", 3, "-H", "h2:2,h1:2", "--tag-output", "--cards", "none", *YIELD]
    assert bare_hosts.ok("mpirun", *bare_hosts.way, *flags, program, 3).by_rank() == sums(2, 1)
    bare_hosts.await_clean()


def test_this_host_alone_needs_no_cluster(local, program):
    assert local.ok(*MPI, program, 2).by_rank() == sums(2)


def test_two_jobs_and_several_agents_share_a_machine(empty_cluster, program):
    cluster = empty_cluster.add("gpu10.a gpu10.b")
    launches = [cluster.start(*MPI, *YIELD, "-N", 2, program, 4) for _ in range(2)]
    for result in map(finish, launches):
        assert result.code == 0 and result.by_rank() == sums(2, 2), result


def test_nodes_may_differ_in_ranks(cluster, program):
    launch = ["launch", "--framework", "mpi", "--cards", "none", *YIELD, "-N", 2, "--ranks", 3]
    assert cluster.ok(*launch, program, 3).by_rank() == sums(2, 1)


@pytest.mark.root
def test_the_server_runs_as_the_jobs_user(tmp, pids):
    programs = "; ".join(f"{build_sum(library, tmp)} 4" for library in COMPILERS)
    pids.chmod(0o777)
    with Cluster(tmp, "--admin-user", "nobody") as cluster:
        script = f"touch {pids}/$$; until [ -e go ]; do sleep 0.01; done; {programs}"
        launch = cluster.add("n1 n2").start(*MPI, *YIELD, "-N", 2, "sh", "-c", script)
        rank = read_pids(pids, 4)[0]
        server = server_of(rank)
        assert status_field(server, "Uid") == status_field(rank, "Uid") != "0\t0\t0\t0"
        assert "libpmix" not in Path(f"/proc/{parent_of(rank)}/maps").read_text()
        (tmp / "go").touch()
        result = finish(launch)
        assert result.code == 0 and result.by_rank()[3] == sums(2, 2)[3] * 2, result
        assert not is_alive(server)


def servers_beside(rank):
    executor = parent_of(rank)
    children = Path(f"/proc/{executor}/task/{executor}/children").read_text().split()
    return [int(pid) for pid in children if status_field(pid, "Name") == "coord-pmi"]


def server_of(rank):
    [server] = servers_beside(rank)
    return server


@pytest.mark.parametrize("code, status", [(7, 7), (256, 1)])
def test_abort_ends_the_job_with_its_code(four_hosts, program, code, status):
    result = four_hosts.run(*MPI, *YIELD, "-N", 2, program, 4, 3, "abort", code)
    assert result.code == status, result
    assert f"rank 3 on h2 called MPI_Abort with code {code}" in result.cause
    assert re.search(r"^\[3\] .*(MPI_ABORT was invoked|called MPI_Abort)", result.err, re.M), result


@pytest.mark.parametrize(
    "code, status, words",
    [(0, 1, "exited without calling MPI_Finalize"), (5, 5, "exited with status 5")],
)
def test_a_rank_that_leaves_after_init_is_blamed(cluster, program, code, status, words):
    result = cluster.run(*MPI, *YIELD, "-N", 2, program, 4, 2, "exit", code)
    assert result.code == status and f"rank 2 on n2 {words}" in result.cause, result


@pytest.mark.parametrize("absent", ["3", "[23]"])
def test_no_one_waits_for_a_rank_that_never_comes(cluster, program, absent):
    script = f"case $RANK in {absent}) ;; *) exec {program} 4 ;; esac"
    result = cluster.run(*MPI, "-N", 2, "sh", "-c", script)
    assert result.code == 1, result
    assert "on n2 exited without joining the other ranks in MPI_Init" in result.cause


def test_a_forgotten_flag_is_named(cluster, program):
    result = cluster.run(*LAUNCH, "-N", 2, program, 1)
    assert result.code != 0 and result.out == "", result
    assert "called MPI_Init in a job without MPI; add --framework mpi" in result.cause


def test_a_rank_can_launch_an_mpi_job_of_its_own(local, program):
    inner = shlex.join(map(str, [BIN / "coordctl", *MPI, program, 2]))
    result = local.ok(*LAUNCH, "sh", "-c", f"[ $RANK = 1 ] || {inner}")
    assert result.out.count("of 2, 2 here, sum 3") == 2


def test_one_rank_needs_no_flag(local, program):
    assert local.ok("launch", "--cards", "none", "-e", NO_SEGMENT, program, 1).by_rank() == sums(1)


def test_ranks_that_were_cut_off_from_the_server_fail_the_job(local, program):
    result = local.run(*MPI, "env", "-i", "PATH=/usr/bin", "HOME=/", NO_SEGMENT, program, 1)
    assert result.code == 125 and "no rank reached coord's MPI server" in result.cause, result


def test_other_jobs_get_no_server_and_no_sign_of_mpirun(local, pids):
    script = f"touch {pids}/$$; env; until [ -e go ]; do sleep 0.01; done"
    launch = local.start(*LAUNCH, "sh", "-c", script)
    assert servers_beside(read_pids(pids, 2)[0]) == []
    (local.directory / "go").touch()
    names = [name for name in finish(launch).environments()[1] if "MPI" in name or "PMI" in name]
    assert sorted(names) == ["OMPI_MCA_hook", "PMI_DEBUG", "PMI_PORT"]


def test_a_program_that_only_links_mpi_is_left_alone(local):
    script = "import ctypes; ctypes.CDLL('libmpi.so.40'); ctypes.CDLL('libmpich.so.12'); print(1)"
    assert local.ok(*LAUNCH, PYTHON, "-c", script).by_rank() == {0: ["1"], 1: ["1"]}


def test_the_callers_own_choice_of_interfaces_stands(four_hosts, tmp):
    avoid = ["-e", "OMPI_MCA_btl_tcp_if_exclude=lo,docker0"]
    result = four_hosts.ok(*MPI, *YIELD, *avoid, "-N", 2, build_sum("openmpi", tmp), 4)
    assert result.by_rank() == sums(2, 2)


@pytest.mark.parametrize("odd_ones", ["3", "[23]"])
def test_two_libraries_in_one_job_are_refused(cluster, tmp, odd_ones):
    mpich, openmpi = build_sum("mpich", tmp), build_sum("openmpi", tmp)
    script = f"case $RANK in {odd_ones}) exec {mpich} 4 ;; *) exec {openmpi} 4 ;; esac"
    result = cluster.run(*MPI, "-N", 2, "sh", "-c", script)
    assert result.code == 125 and "all must use the same MPI library" in result.cause, result


def test_ranks_that_are_being_stopped_still_have_their_server(cluster, pids, program):
    script = f"trap '{program} 4; exit' TERM; touch {pids}/$$; while :; do sleep 0.01; done"
    job = cluster.detach(*MPI[1:], *YIELD, "-N", 2, "sh", "-c", script)
    read_pids(pids, 4)
    cluster.ok("stop", job)
    assert cluster.ok("logs", job).by_rank() == sums(2, 2)


def test_a_server_that_dies_fails_the_job(local, pids):
    launch = local.start(*MPI, "sh", "-c", f"touch {pids}/$$; exec sleep 300")
    os.kill(server_of(read_pids(pids, 2)[0]), signal.SIGKILL)
    result = finish(launch)
    assert result.code == 125 and "its coord-pmi has ended" in result.cause


def test_a_rank_that_must_be_killed_does_not_hide_the_cause(local, tmp):
    script = f"trap '' TERM; {build_sum('mpich', tmp)} 2 1 abort 7; sleep 300"
    result = local.run(*MPI, "--grace", "100ms", "sh", "-c", script)
    assert result.code == 7 and "rank 1" in result.cause, result


# The rest speak PMI-1 themselves, to decide what goes into a fence and when.
CLIENT = """
import os, socket, time
rank = int(os.environ["PMI_RANK"])
server = socket.socket(fileno=int(os.environ["PMI_FD"])).makefile("rw")
def ask(request):
    print("cmd=" + request, file=server, flush=True)
    return dict(word.split("=", 1) for word in server.readline().split())
def put(count):
    for i in range(count):
        assert ask(f"put key={rank}-{i} value={str(i) * 1000:.1000}")["rc"] == "0"
def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.01)
ask("init pmi_version=1 pmi_subversion=1")
"""


def client(script):
    launch = ["launch", "--framework", "mpi", "--cards", "none", "-N", 2]
    return [*launch, PYTHON, "-c", f"{CLIENT}{script}\nask('finalize')"]


def test_a_large_fence_arrives_whole(cluster):
    script = """
put(3000)
ask("barrier_in")
print(sum(ask(f"get key={1 - rank}-{i}")["value"] == (str(i) * 1000)[:1000] for i in range(3000)))
"""
    assert cluster.ok(*client(script)).by_rank() == {0: ["3000"], 1: ["3000"]}


@pytest.mark.parametrize(
    "script, words",
    [
        ("put(17000); ask('barrier_in')", "more than 16 MiB to an MPI fence"),
        ("ask('publish_name service=a port=b')", "which coord does not serve"),
        ("ask('x' * 10000)", "a PMI request of more than 4096 bytes"),
        ("rank == 0 and ask('barrier_in')", "for those of n2, which have finished"),
    ],
)
def test_what_cannot_be_served_is_refused(cluster, script, words):
    result = cluster.run(*client(script))
    assert result.code == 125 and words in result.cause, result


@pytest.mark.parametrize("restarted", ["coordd", "n1", "coordd n1 n2"])
def test_a_fence_rides_out_a_restart(cluster, tmp, restarted):
    script = """
ask("barrier_in")
ask(f"put key={rank} value=from-{rank}")
if rank == 1:
    open("passed1", "w")
    await_file("go")
open(f"entered{rank}", "w")
ask("barrier_in")
print(ask(f"get key={1 - rank}")["value"])
"""
    launch = cluster.start(*client(script))
    wait_until((tmp / "passed1").exists, "rank 1 is through the first fence")
    wait_until((tmp / "entered0").exists, "rank 0 enters the second fence")
    daemons = [cluster.agents.get(name, cluster.coordd) for name in restarted.split()]
    for daemon in daemons:
        daemon.kill()
    (tmp / "go").touch()
    wait_until((tmp / "entered1").exists, "rank 1 enters it too")
    for daemon in daemons:
        daemon.start()
    result = finish(launch)
    assert result.code == 0 and result.by_rank() == {0: ["from-1"], 1: ["from-0"]}, result
