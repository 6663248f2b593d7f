"""What a rank is given: its place, its arguments, its variables and its directory."""
import json
import os
import re
import socket
from contextlib import suppress

import pytest

from harness.cluster import finish
from harness.processes import PYTHON, read_pids


def test_runs_with_no_daemon_and_no_configuration(local):
    result = local.ok(
        "launch", "--ranks-per-node", 4, "--", "sh", "-c", "echo $RANK of $WORLD_SIZE"
    )
    assert result.by_rank() == {rank: [f"{rank} of 4"] for rank in range(4)}
    assert "this host alone" in result.err


def test_opens_no_listener_without_a_cluster(local, pids):
    launch = local.start("launch", "--", "sh", "-c", f"touch {pids}/$$; exec sleep 300")
    read_pids(pids, 1)
    held = set()
    for fd in os.listdir(f"/proc/{launch.pid}/fd"):
        with suppress(FileNotFoundError):
            held.add(os.readlink(f"/proc/{launch.pid}/fd/{fd}"))
    rows = [line.split() for name in ("tcp", "tcp6") for line in open(f"/proc/net/{name}")]
    assert any(target.startswith("socket:") for target in held)
    assert not held & {f"socket:[{row[9]}]" for row in rows if row[3] == "0A"}
    launch.terminate()  # Killed, it leaves an executor that writes during the clean-up.
    launch.wait()


def test_too_many_hosts_is_an_error_and_not_a_smaller_job(either, tmp):
    result = either.run("launch", "--nodes", 3, "--", "touch", tmp / "ran")
    assert result.code == 125 and "needs 3 nodes" in result.err
    assert not (tmp / "ran").exists() and either.json("jobs")["jobs"] == []


def test_ranks_follow_the_natural_order_or_that_of_hosts(empty_cluster):
    cluster = empty_cluster.add("node66 node7 node10")
    where = ["--", "printenv", "COORD_NODE"]
    assert cluster.ok("launch", "--nodes", 3, *where).by_rank() == {
        0: ["node7"],
        1: ["node10"],
        2: ["node66"],
    }
    assert cluster.ok("launch", "--hosts", "node[66,7]", *where).by_rank() == {
        0: ["node66"],
        1: ["node7"],
    }
    unknown = cluster.run("launch", "--hosts", "node8", *where)
    assert unknown.code == 125 and "no node named node8" in unknown.err


def test_each_rank_gets_torchelastics_variables(cluster):
    ranks = cluster.ok("launch", "--nodes", 2, "--ranks-per-node", 2, "env").environments()
    expected = {
        "RANK": "3",
        "LOCAL_RANK": "1",
        "WORLD_SIZE": "4",
        "LOCAL_WORLD_SIZE": "2",
        "GROUP_RANK": "1",
        "GROUP_WORLD_SIZE": "2",
        "ROLE_NAME": "default",
        "ROLE_RANK": "3",
        "ROLE_WORLD_SIZE": "4",
        "MASTER_ADDR": "127.0.0.1",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_MAX_RESTARTS": "0",
        "TORCHELASTIC_USE_AGENT_STORE": "False",
        "TORCH_NCCL_ASYNC_ERROR_HANDLING": "1",
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "=lo",
    }
    assert {name: ranks[3].get(name) for name in expected} == expected
    assert len({env["MASTER_PORT"] for env in ranks.values()}) == 1
    assert len({env["TORCHELASTIC_ERROR_FILE"] for env in ranks.values()}) == 4


def test_every_run_has_a_fresh_id_and_error_file(either):
    script = (
        'f=$TORCHELASTIC_ERROR_FILE; test ! -e "$f" && touch "$f" && echo "$TORCHELASTIC_RUN_ID $f"'
    )
    first, second = [
        either.ok("launch", "--no-prefix", "sh", "-c", script).out.split() for _ in range(2)
    ]
    assert first[0] != second[0]
    assert not os.path.exists(os.path.dirname(first[1]))


def test_the_port_is_kept_from_others_but_rank_0_can_listen(either):
    script = """if True:
        import os, socket, time
        print(os.environ["MASTER_PORT"])
        while not os.path.exists("go"): time.sleep(0.01)
        socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"])))"""
    launch = either.start("launch", "--no-prefix", PYTHON, "-c", script)
    port = int(launch.stdout.readline())
    with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
        stranger.bind(("127.0.0.1", port))
    (either.directory / "go").touch()
    assert finish(launch).code == 0


def test_arguments_and_variables_pass_byte_for_byte(either):
    words = [
        b"",
        b"a b",
        b"[x,y]",
        b"++",
        b"--",
        b"--help",
        b"$HOME;*",
        b"'\"\\",
        b"\xff\xfe\n\t",
        "é".encode(),
    ]
    script = """if True:
        import os, sys
        print([os.fsencode(w) for w in sys.argv[1:]], os.environb[b"A"], os.environb[b"B"])"""
    inherited, explicit = b"\xff=\n [1,2] ", b"[\x80=,]\n"
    result = either.ok(
        "launch", "-e", b"B=" + explicit, "--", PYTHON, "-c", script, *words, env={"A": inherited}
    )
    assert result.by_rank() == {0: [f"{words} {inherited} {explicit}"]}
    assert either.json("status", 1)["command"].endswith("$'\\xff\\xfe\\n\\t' 'é'")


def test_explicit_beats_generated_beats_inherited_beats_default(either):
    inherited = {"RANK": "9", "WORLD_SIZE": "9", "OMP_NUM_THREADS": "9", "MINE": "9", "GONE": "9"}
    launch = ["launch", "--ranks-per-node", 2, "-e", "WORLD_SIZE=5", "--unset", "GONE", "env"]
    env = either.ok(*launch, env=inherited).environments()[1]
    assert [env.get(name) for name in inherited] == ["1", "5", "9", "9", None]


def test_an_activated_environment_travels_and_the_login_session_does_not(empty_cluster, tmp):
    cluster = empty_cluster.add("n1", env={"AGENTS_OWN": "1"})
    (tmp / "venv").mkdir()
    (tmp / "venv/mytool").symlink_to("/usr/bin/env")
    session = [
        "SSH_AUTH_SOCK",
        "DISPLAY",
        "HOSTNAME",
        "TMPDIR",
        "CUDA_VISIBLE_DEVICES",
        "SLURM_PROCID",
    ]
    caller = {
        "PATH": f"{tmp}/venv:/usr/bin",
        "VIRTUAL_ENV": "venv",
        **dict.fromkeys(session, "/tmp"),
    }
    env = cluster.ok("launch", "mytool", env=caller).environments()[0]
    assert env["VIRTUAL_ENV"] == "venv" and env["HOME"] != str(cluster.env["HOME"])
    assert not env.keys() & {*session, "AGENTS_OWN", "COORD_CONFIG"}

    bare = cluster.ok(
        "launch", "--no-inherit-env", "-e", "DISPLAY", "env", env=caller
    ).environments()[0]
    assert bare["DISPLAY"] == "/tmp" and "VIRTUAL_ENV" not in bare and "venv" not in bare["PATH"]


def test_ranks_start_in_the_callers_directory_or_in_chdir(either, tmp):
    (tmp / "a b/c").mkdir(parents=True)
    assert either.ok("launch", "pwd", cwd=tmp / "a b").by_rank() == {0: [f"{tmp}/a b"]}
    assert either.ok("launch", "--chdir", "a b/c", "pwd").by_rank() == {0: [f"{tmp}/a b/c"]}


def test_ranks_inherit_nothing_by_accident(either):
    script = "ls /proc/$$/fd; cat; umask; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"
    with open("/dev/null") as stray:
        os.dup2(stray.fileno(), 99)
        result = either.ok("launch", "sh", "-c", script, pass_fds=[99], umask=0o027)
        os.close(99)
    *start, blocked, ignored = result.by_rank()[0]
    assert start == ["0", "1", "2", "0027"]
    standard_signals = (1 << 31) - 1
    assert [int(line.split()[1], 16) & standard_signals for line in (blocked, ignored)] == [0, 0]


def test_ranks_without_cards_keep_the_inherited_cpu_mask(local):
    show = [
        "launch",
        "--ranks-per-node",
        2,
        PYTHON,
        "-c",
        "import os; print(sorted(os.sched_getaffinity(0)))",
    ]
    allowed = sorted(os.sched_getaffinity(0))
    for mask in (allowed, allowed[-1:]):
        result = local.ok(*show, preexec_fn=lambda: os.sched_setaffinity(0, mask))
        assert result.by_rank() == {0: [str(mask)], 1: [str(mask)]}


def test_dry_run_shows_the_plan_and_origins_and_runs_nothing(cluster, tmp):
    launch = ["--dry-run", "--nodes", 2, "-e", "LR=0.1", "-e", "KEY", "touch", tmp / "ran"]
    env = {"KEY": "hunter2", "TOKEN": "hunter2"}
    plan = cluster.json("launch", *launch, env=env)
    assert [node["name"] for node in plan["job"]["plan"]["nodes"]] == ["n1", "n2"]
    variables = {
        v["name"]: (v["origin"], v["value"])
        for v in plan["common_variables"] + plan["ranks"][1]["variables"]
    }
    assert variables["LR"] == ("ORIGIN_EXPLICIT", "0.1")
    assert variables["RANK"] == ("ORIGIN_GENERATED", "1")
    assert variables["TOKEN"] == ("ORIGIN_INHERITED", "")
    text = cluster.ok("launch", *launch, env=env).out
    assert "Rank 1 on n2" in text and "hunter2" not in text + json.dumps(plan)
    (inherited,) = [line.split() for line in text.splitlines() if line.startswith("  inherited")]
    assert {"TOKEN", "PATH"} <= set(inherited)
    assert not (tmp / "ran").exists() and cluster.json("jobs")["jobs"] == []


def test_twenty_jobs_at_once_all_succeed_on_ports_of_their_own(either):
    script = """if True:
        import glob, os, socket, time
        if os.environ["RANK"] == "0":
            server = socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"])))
            open("port-" + os.environ["MASTER_PORT"], "x")
        while len(glob.glob("port-*")) < 20: time.sleep(0.1)"""
    shape = ["--nodes", 2] if "COORD_CONFIG" in either.env else ["--ranks-per-node", 2]
    launches = [either.start("launch", *shape, PYTHON, "-S", "-c", script) for _ in range(20)]
    assert [result for result in map(finish, launches) if result.code != 0] == []
    assert [job["state"] for job in either.json("jobs")["jobs"]] == ["JOB_STATE_SUCCEEDED"] * 20


def test_upload_ships_code_and_keeps_only_what_the_job_wrote(cluster, tmp):
    code = tmp / "code"
    (code / "sub/.git").mkdir(parents=True)
    (code / "sub/run").write_text(
        "#!/bin/sh\nls -A; cat ../link; echo $PWD; [ -z $1 ] || cp -p ../data $1\n"
    )
    (code / "sub/run").chmod(0o755)
    (code / "data").write_text("shipped\n")
    (code / "big").write_bytes(os.urandom(3 << 20))
    (code / "link").symlink_to("data")
    launch = ["launch", "--nodes", 2, "--upload", code, "--chdir", "sub", "./run"]
    for listing, content, directory in cluster.ok(*launch).by_rank().values():
        assert (listing, content) == ("run", "shipped") and not directory.startswith(str(code))
    assert os.listdir(tmp / "work") == []

    result = cluster.ok(*launch, "model.pt")
    assert [path.name for path in (tmp / "work").rglob("*") if not path.is_dir()] == [
        "model.pt"
    ] * 2
    assert f"on n2, the files that the job wrote are left in {tmp}/work/" in result.err


def test_an_upload_over_the_limit_is_refused(cluster, tmp):
    (tmp / "code").mkdir()
    with (tmp / "code/weights").open("wb") as file:
        file.truncate(1 << 40)
    result = cluster.run("launch", "--upload", tmp / "code", "true")
    assert result.code == 125 and "64 MiB" in result.err and "weights" in result.err


@pytest.mark.parametrize(
    "words, message",
    [
        (["--nodes", "0", "true"], "--nodes: '0' is not a whole number"),
        (["--grace", "soon", "true"], "--grace: 'soon' is not a duration"),
        (["--ranks-per-node", "5000", "true"], "limit of 1024"),
        (["--ranks", "0,1", "true"], "--show-ranks"),
        (["--frobnicate", "true"], "there is no option '--frobnicate'\n"),
        (["--rank-per-node=2", "true"], "'--rank-per-node'; did you mean '--ranks-per-node'?"),
        (["-N", "1", "--nproc_per_node", "2", "x"], "'--nproc_per_node', but coordctl torchrun"),
        (["--time", "10", "true"], "did you mean '--timeout'?"),
        (["-np", "2", "true"], "'-np', but coordctl mpirun"),
        (["-e", "NOT_SET", "true"], "'NOT_SET' is not set"),
        (["--interface", "nic9", "true"], "no interface matches 'nic9'"),
        (["--detach", "true"], "needs a cluster"),
        ([], "no command to run"),
    ],
)
def test_misuse_is_named(local, words, message):
    result = local.run("launch", *words)
    assert result.code == 125 and message in result.err and result.out == ""


def test_every_command_has_help(local):
    overview = local.ok("--help").out
    commands = re.findall(r"^  (\S+(?: \S+)?)  ", overview.split("Commands:")[1], re.M)
    assert {"launch", "jobs", "status", "logs", "wait", "stop", "nodes", "topo"} <= set(commands)
    for command in commands:
        assert f"Usage: coordctl {command}" in local.ok(*command.split(), "--help").out
    group = local.ok("user", "--help").out
    assert "user revoke" in group and "token" not in group


@pytest.mark.parametrize(
    "words, message",
    [
        (["lunch"], "coordctl: there is no command 'lunch'; did you mean 'launch'?\n"),
        (["token", "make"], "there is no command 'token make'\nCommands:\n  token create"),
        (["logs", "--tail", 3, 7], "there is no option '--tail'"),
        (["stop", 5, 6], "it does not take the argument '6'"),
    ],
)
def test_a_mistyped_command_line_is_named(local, words, message):
    result = local.run(*words)
    assert result.code == 2 and message in result.err


def test_a_launcher_as_the_command_gets_a_warning_and_its_own_flags(local):
    result = local.ok("launch", "--name", "-np", "--dry-run", "/opt/bin/torchrun", "--nnodes", 2)
    assert "each rank will start its own torchrun" in result.err
    assert "its own" not in local.ok("launch", "--dry-run", "echo", "torchrun").err


def test_json_is_alone_on_standard_output(local):
    assert local.json("launch", "--hosts", "localhost", "echo", "noise")["exit_code"] == 0
