"""Who may do what, and what is kept from whom."""
import pwd
import shutil
import subprocess
import threading
from contextlib import suppress

import grpc
import pytest

from harness.api import connect, credentials
from harness.cluster import Cluster
from harness.faults import Clock
from harness.files import contents, find
from harness.processes import (
    BIN,
    clean_environment,
    parent_of,
    peak_memory_mib,
    read_pids,
    wait_until,
)

NOBODY = pwd.getpwnam("nobody")


def test_only_a_users_certificate_can_launch(cluster, api, tmp):
    def launch(channel, name):
        request = api("cluster_service").LaunchRequest()
        request.program.arguments.extend([b"touch", name.encode()])
        request.program.directory = bytes(tmp)
        with channel:
            try:
                channel.unary_unary("/coord.v1.Cluster/Launch")(
                    request.SerializeToString(), timeout=30
                )
            except grpc.RpcError as error:
                return error.code().name
        return "OK"

    with Cluster(tmp / "other") as other:
        foreign = credentials(other.coordd.state / "admin.yaml")
    agent = credentials(cluster.agents["n1"].state / "node.yaml")
    assert launch(connect(cluster, {}), "by-anonymous") == "UNAUTHENTICATED"
    assert launch(connect(cluster, foreign), "by-foreign") == "UNAVAILABLE"
    assert launch(connect(cluster, agent), "by-agent") == "PERMISSION_DENIED"
    assert (
        launch(grpc.insecure_channel(cluster.address, [("grpc.enable_http_proxy", 0)]), "by-plain")
        == "UNAVAILABLE"
    )
    assert (
        launch(connect(cluster, credentials(cluster.coordd.state / "admin.yaml")), "by-admin")
        == "OK"
    )
    cluster.ok("wait", 1)
    assert [path.name for path in tmp.glob("by-*")] == ["by-admin"]


def outcome(call, request=b"", **options):
    try:
        call(request, timeout=60, **options)
    except grpc.RpcError as error:
        return f"{error.code().name}: {error.details()}"
    return "OK"


def test_a_revoked_credential_stops_working_on_an_open_connection(empty_cluster):
    with connect(empty_cluster, credentials(empty_cluster.user("ann").config)) as channel:
        jobs = channel.unary_unary("/coord.v1.Cluster/ListJobs")
        assert outcome(jobs) == "OK"
        states = []
        channel.subscribe(states.append)
        wait_until(lambda: states, "the connection is being watched")
        empty_cluster.ok("user", "revoke", "ann")
        assert outcome(jobs).startswith("PERMISSION_DENIED: the credential of ann was revoked")
        assert set(states) == {grpc.ChannelConnectivity.READY}


def test_a_certificate_expires_on_an_open_connection(empty_cluster, tmp):
    user, clock = empty_cluster.user("ann", "--expires", "1h"), Clock(tmp / "clock")
    empty_cluster.coordd.kill()
    empty_cluster.coordd.env = clock.env
    empty_cluster.coordd.start()
    wait_until(lambda: empty_cluster.run("nodes").code == 0, "coordd is back")
    with connect(empty_cluster, credentials(user.config)) as channel:
        jobs = channel.unary_unary("/coord.v1.Cluster/ListJobs")
        assert outcome(jobs) == "OK"
        clock.shift(2 * 3600)
        assert "ann expired at" in outcome(jobs)


def test_a_certificate_is_renewed_only_for_its_own_key(empty_cluster, api):
    ann, bob = (credentials(empty_cluster.user(name).config) for name in ("ann", "bob"))
    with connect(empty_cluster, ann) as channel:
        for holder, expected in (ann, "OK"), (bob, "PERMISSION_DENIED"):
            key = subprocess.check_output(["openssl", "pkey", "-pubout"], input=holder["key"])
            request = api("access_service").RenewRequest(public_key_pem=key).SerializeToString()
            renew = channel.unary_unary("/coord.v1.Access/Renew")
            assert outcome(renew, request).startswith(expected)


def test_a_request_is_not_read_without_a_token(empty_cluster):
    secret = empty_cluster.token.read_bytes().split(b".")[1]
    before = peak_memory_mib(empty_cluster.coordd.process.pid)
    with connect(empty_cluster, {}) as channel:
        join = channel.unary_unary("/coord.v1.Agents/Join")
        assert "needs a join token" in outcome(join, bytes(70 << 20))
        assert "is wrong" in outcome(join, bytes(70 << 20), metadata=[("coord-token-bin", b"x")])
        assert outcome(channel.unary_unary("/grpc.health.v1.Health/Check"), bytes(70 << 20)) == "OK"
        assert peak_memory_mib(empty_cluster.coordd.process.pid) - before < 35
        refusal = outcome(join, bytes(17 << 10), metadata=[("coord-token-bin", secret)])
        assert "over the limit of 16" in refusal


def test_what_is_stored_with_a_job_is_limited(cluster, api):
    with connect(cluster, credentials(cluster.coordd.state / "admin.yaml")) as channel:
        launch = channel.unary_unary("/coord.v1.Cluster/Launch")
        for spec, directory, expected in [
            ({"labels": {"a": "b" * 70_000}}, b"/", "over the limit of 64"),
            ({"exclude": ["n" * 100] * 90_000}, b"/", "over the limit of 8"),
            ({}, b"/" * 5000, "over the limit of 4"),
            ({}, b"/", "OK"),
        ]:
            program = {"arguments": [b"true"], "directory": directory}
            request = api("cluster_service").LaunchRequest(spec=spec, program=program)
            assert expected in outcome(launch, request.SerializeToString())


def test_one_users_open_calls_are_limited_and_leave_the_others_theirs(cluster, api):
    job = cluster.detach("sleep", 300)
    request = api("cluster_service").FollowRequest(job=job).SerializeToString()
    ann = cluster.user("ann", "--admin")
    with connect(cluster, credentials(ann.config)) as channel:
        follow = channel.unary_stream("/coord.v1.Cluster/Follow")
        calls = [follow(request) for _ in range(4096 + 1)]
        refused = wait_until(lambda: [call for call in calls if call.done()], "one is refused")
        assert "has 4096 calls open" in refused[0].details()
        assert "has 4096 calls open" in ann.run("jobs").err
        cluster.ok("jobs")
        for call in calls:
            call.cancel()
    wait_until(lambda: ann.run("jobs").code == 0, "there is room again")


def test_programs_of_another_version_are_told_so(empty_cluster, api):
    cluster = empty_cluster.add("n1")
    cluster.agents["n1"].kill()
    with connect(cluster, credentials(cluster.coordd.state / "admin.yaml")) as channel:
        jobs = channel.unary_unary("/coord.v1.Cluster/ListJobs")
        for protocol, remedy in ("0", "upgrade coordctl"), ("99", "upgrade coordd"):
            assert remedy in outcome(jobs, metadata=[("coord-protocol", protocol)])
        assert "newer than the coordinator" in outcome(jobs, b"\xf8\x07\x01")  # Field 127.
    with connect(cluster, credentials(cluster.agents["n1"].state / "node.yaml")) as channel:
        hello = api("agent_service").AgentMessage(hello={"protocol": 99}).SerializeToString()
        refusal = outcome(channel.unary_unary("/coord.v1.Agents/Control"), hello)
        assert "coord-agent speaks protocol 99" in refusal


def test_an_agent_cannot_speak_for_another_node(cluster, api, pids, tmp):
    (tmp / "code").mkdir()
    (tmp / "code/file").touch()
    job = cluster.detach(
        "--hosts", "n2", "--upload", "code", "sh", "-c", f"touch {pids}/$$; exec sleep 300"
    )
    run_id = cluster.json("status", job)["run_id"]
    cluster.await_state(job, "RUNNING")
    cluster.agents["n1"].kill()
    cluster.await_nodes("n1", "DISCONNECTED")

    service, hang_up = api("agent_service"), threading.Event()

    def messages():
        yield service.AgentMessage(hello={"protocol": 2}).SerializeToString()
        yield service.AgentMessage(task={"run_id": run_id, "ended": True}).SerializeToString()
        yield service.AgentMessage(
            topology={"name": "n2", "cpu_model": "forged"}
        ).SerializeToString()
        hang_up.wait()

    with connect(cluster, credentials(cluster.agents["n1"].state / "node.yaml")) as channel:
        control = channel.stream_stream("/coord.v1.Agents/Control")(messages())
        cluster.await_nodes("n1", "READY")
        fetch = channel.unary_stream("/coord.v1.Agents/FetchUpload")
        with pytest.raises(grpc.RpcError, match="no part in"):
            list(fetch(service.FetchUploadRequest(run_id=run_id).SerializeToString()))
        opening = api("wireup").FencePiece(run_id=run_id).SerializeToString()
        with pytest.raises(grpc.RpcError, match="no part in"):
            list(channel.stream_stream("/coord.v1.Fences/Join")(iter([opening])))
        hang_up.set()
        control.cancel()
    assert cluster.state(job) == "RUNNING"
    assert [node["cpu_model"] == "forged" for node in cluster.json("topo")["nodes"]] == [
        True,
        False,
    ]


def test_inherited_values_are_never_shown_and_are_erased(either, pids, tmp):
    secret = "s3cr3t-" + tmp.name

    def files_holding_it():
        return [path for path, data in contents(find(tmp)).items() if secret.encode() in data]

    script = f'[ "$TOKEN" ] && [ "$PASSED" ] && touch {pids}/$$ && exec sleep 300'
    either.start(
        "launch",
        "-e",
        "PASSED",
        "-e",
        "LR=0.25",
        "sh",
        "-c",
        script,
        env={"TOKEN": secret, "PASSED": secret},
    )
    [rank] = read_pids(pids, 1)
    shown = either.ok("status", 1).out + str(either.json("status", 1)) + str(either.json("jobs"))
    assert "LR=0.25" in shown and "PASSED=(hidden)" in shown and secret not in shown
    assert open(f"/proc/{parent_of(rank)}/environ").read() == ""
    assert len(files_holding_it()) == (1 if "COORD_CONFIG" in either.env else 0)
    either.ok("stop", 1)
    assert files_holding_it() == []


def test_credentials_the_store_and_logs_are_private(either, tmp):
    either.ok("launch", "echo", "hello", umask=0)
    roots = [path for path in (tmp / "home", tmp / "coordd", tmp / "n1") if path.exists()]
    modes = {}
    for path in roots + [path for root in roots for path in find(root)]:
        with suppress(FileNotFoundError):
            modes[path] = path.stat().st_mode
    assert {"coord.db", "rank-0.0"} <= {path.name for path in modes}
    assert [path for path, mode in modes.items() if mode & 0o077] == []


@pytest.mark.root
def test_root_is_refused_unless_the_agent_allows_it(empty_cluster):
    empty_cluster.start_agent("a", "--name", "a")
    empty_cluster.await_nodes("a", "READY")
    result = empty_cluster.run("launch", "true")
    assert result.code == 125 and "node a: this agent does not run ranks as root" in result.cause


@pytest.mark.root
def test_nothing_of_the_users_is_touched_as_root(tmp):
    (tmp / "private").mkdir(mode=0o700)
    shutil.copy("/bin/true", tmp / "private")
    (tmp / "code").mkdir()
    (tmp / "code/file").touch()
    with Cluster(tmp, "--admin-user", "nobody") as cluster:
        cluster.add("n1")
        identity = cluster.ok(
            "launch",
            "--upload",
            "code",
            "sh",
            "-c",
            "id -u; id -G; stat -c %u file; kill -0 $PPID || echo safe",
        )
        assert identity.by_rank() == {
            0: [str(NOBODY.pw_uid), str(NOBODY.pw_gid), str(NOBODY.pw_uid), "safe"]
        }
        cluster.ok("launch", "sh", "-ec", "echo > /dev/stdout; echo > /dev/stderr")
        assert "Permission denied" in cluster.run("launch", "--chdir", "private", "true").cause
        assert cluster.run("launch", "private/true").code == 126
        assert cluster.run("launch", "-e", f"PATH={tmp}/private:/bin", "nothing").code == 127
        # Only the rank's own loader may act on this, and it may not read the file.
        preloaded = cluster.ok("launch", "-e", f"LD_PRELOAD={tmp}/private/true", "/bin/true")
        assert preloaded.err.count("cannot be preloaded (cannot open") == 1


@pytest.mark.root
def test_an_unprivileged_agent_runs_only_its_own_users_jobs(tmp):
    shutil.copytree(BIN, tmp / "bin", ignore=shutil.ignore_patterns("coordd", "coordctl"))
    with Cluster(tmp, "--admin-user", "daemon") as cluster:
        home = tmp / "nobody"
        home.mkdir()
        shutil.copy(cluster.token, home)
        for path in (home, home / "join-token"):
            shutil.chown(path, "nobody")
        arguments = [
            "--state-dir",
            home / "state",
            "--join",
            cluster.address,
            "--token-file",
            home / "join-token",
        ]
        agent = subprocess.Popen(
            [tmp / "bin/coord-agent", *arguments, "--name", "a"],
            user="nobody",
            group=NOBODY.pw_gid,
            extra_groups=[],
            env=clean_environment(),
        )
        try:
            cluster.await_nodes("a", "READY")
            assert (
                "runs as nobody and so cannot run ranks as daemon"
                in cluster.run("launch", "true").cause
            )
            cluster.coordd.close()
            cluster.coordd.arguments += ["--admin-user", "nobody"]
            cluster.coordd.start()
            wait_until(
                lambda: cluster.run("launch", "id", "-un").out == "[0] nobody\n",
                "it runs as nobody",
            )
        finally:
            agent.kill()
            agent.wait()
