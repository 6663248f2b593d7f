"""When something fails: who is blamed, with what status, and how soon the rest stop."""
import pytest

from harness.processes import PYTHON, is_alive, read_pids

FOUR = ["launch", "--nodes", 2, "--ranks-per-node", 2]

# Rank 2 closes its sockets, and goes on unwinding until a peer has died of that.
UNWINDING = """
import atexit, glob, os, socket, sys, time
rank, address = int(os.environ["RANK"]), ("127.0.0.1", int(os.environ["MASTER_PORT"]))
if rank == 2:
    server = socket.create_server(address)
    open("listening", "w")
    peers = [server.accept()[0] for _ in range(3)]
    def unwind():
        for peer in peers: peer.close()
        while all(os.path.exists("/proc/" + p[5:]) for p in glob.glob("dead-*")): time.sleep(0.01)
        time.sleep(0.3)  # Time enough for a launcher that is too hasty to signal us.
    atexit.register(unwind)
    exec(sys.argv[1])
while not os.path.exists("listening"): time.sleep(0.01)
socket.create_connection(address).recv(1)
open(f"dead-{os.getpid()}", "w")
exec(sys.argv[2])
"""


def test_a_failure_stops_every_node_and_is_the_last_thing_said(cluster, pids):
    script = f"""touch {pids}/$$; [ $RANK = 3 ] || exec sleep 300
        until [ $(ls {pids} | wc -l) = 4 ]; do sleep 0.01; done; echo disk on fire >&2; exit 7"""
    result = cluster.run(*FOUR, "--grace", "1h", "sh", "-c", script)
    assert result.code == 7
    assert result.cause == (
        "coordctl: job 1 failed: rank 3 on n2 exited with status 7."
        " Its last error output:\n    disk on fire\n"
    )
    assert not any(map(is_alive, read_pids(pids, 4)))

    waited = cluster.run("wait", 1)
    assert (waited.code, waited.cause) == (7, result.cause)
    job = cluster.json("status", 1)
    assert (job["state"], job["exit_code"], job["cause"]["rank"]) == ("JOB_STATE_FAILED", 7, 3)


def test_a_signal_is_named_and_added_to_128(either):
    result = either.run("launch", "sh", "-c", "kill -SEGV $$")
    assert result.code == 139 and "killed by signal 11 (Segmentation fault)" in result.cause


def test_a_failure_after_the_others_have_succeeded_still_counts(either):
    script = "[ $RANK = 0 ] && exec touch done; until [ -e done ]; do sleep 0.01; done; exit 3"
    assert either.run("launch", "--ranks-per-node", 2, "sh", "-c", script).code == 3


def test_the_whole_traceback_is_shown_without_the_noise_before_it(either):
    script = """if True:
        import sys
        print("noise\\n" * 50, file=sys.stderr)
        exec("".join(f"def f{i}(): f{i + 1}()\\n" for i in range(15)))
        def f15(): raise ValueError("bad \\x1b[2Jshape")
        f0()"""
    cause = either.run("launch", PYTHON, "-c", script).cause
    assert "Traceback" in cause and "in f0" in cause and "noise" not in cause
    assert cause.endswith("ValueError: bad \\x1b[2Jshape\n")


@pytest.mark.parametrize(
    "culprit, victim, code",
    [
        (
            "raise ValueError('the real cause')",
            "raise RuntimeError('Connection closed by peer')",
            1,
        ),
        ("raise ValueError('the real cause')", "os._exit(9)", 1),
        ("sys.exit(7)", "raise ConnectionResetError(104, 'Connection reset by peer')", 7),
    ],
)
def test_ranks_that_die_of_a_failure_are_not_blamed_for_exiting_first(
    cluster, culprit, victim, code
):
    result = cluster.run(*FOUR, PYTHON, "-c", UNWINDING, culprit, victim)
    assert result.code == code and f"rank 2 on n2 exited with status {code}" in result.cause
    assert "peer" not in result.cause


def test_a_rank_that_fails_on_being_stopped_is_not_blamed(cluster, pids):
    script = f"""echo "error: an old one" >&2; trap 'exit 9' TERM; touch {pids}/$$
        [ $RANK = 3 ] || {{ sleep 300 & wait; }}
        until [ $(ls {pids} | wc -l) = 4 ]; do sleep 0.01; done; exit 7"""
    result = cluster.run(*FOUR, "sh", "-c", script)
    assert result.code == 7 and "rank 3" in result.cause


def test_a_lost_connection_with_no_culprit_still_ends_the_job(local):
    script = "[ $RANK = 1 ] && exec sleep 300; echo Connection reset by peer >&2; exit 4"
    result = local.run("launch", "--ranks-per-node", 2, "sh", "-c", script)
    assert result.code == 4 and "rank 0" in result.cause and "losing a connection" in result.cause


@pytest.mark.parametrize(
    "words, code, message",
    [
        (["no-such-program"], 127, "cannot run 'no-such-program': not found in PATH"),
        (["echo a=b; true"], 127, "put sh -c before it"),
        (["A=1", "true"], 127, "set a variable with -e"),
        (["job.yaml"], 127, "put -f before a job file"),
        (["run.sh"], 127, "put bash before a script"),
        (["/etc/passwd"], 126, "cannot run '/etc/passwd': Permission denied"),
        (
            ["--chdir", "/no/such", "true"],
            125,
            "cannot enter the directory '/no/such': No such file",
        ),
    ],
)
def test_what_cannot_start_names_the_host_and_the_cause(cluster, words, code, message):
    result = cluster.run("launch", "--hosts", "n2,n1", *words)
    assert result.code == code and message in result.cause
    assert " on n1: " in result.cause or " on n2: " in result.cause
    assert all(node["jobs"] == [] for node in cluster.json("nodes")["nodes"])


def test_timeout_stops_the_job(either):
    result = either.run("launch", "--timeout", "200ms", "sleep", 300)
    assert result.code == 124 and "timed out" in result.cause and "200ms" in result.cause
