"""Metrics, probes, alerts, gRPC's standard services and JSON logs."""
import json
import re
import subprocess
from datetime import datetime
from http.client import HTTPConnection
from pathlib import Path

import grpc
import pytest
import yaml
from google.protobuf import descriptor_pb2, message_factory

from harness.cards import Cards
from harness.cluster import Cluster, Daemon
from harness.hosts import Loopback
from harness.processes import ROOT, wait_until

ANY_PORT = ["--metrics-listen", "127.0.0.1:0"]
AWKWARD = 'a"b\\c {x="1"} %v é'


def get(daemon, path, **request):
    connection = HTTPConnection(daemon.await_log(r"metrics are at http://(\S+)/").group(1))
    connection.request(request.pop("method", "GET"), path, **request)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def scrape(daemon):
    code, page = get(daemon, "/metrics")
    assert code == 200
    pairs = [line.rsplit(" ", 1) for line in page.splitlines() if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs), "a series is there twice"
    return {series: float(value) for series, value in pairs}


def promtool(*words, **options):
    result = subprocess.run(["promtool", *words], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def watched(tmp):
    with Cluster(tmp, *ANY_PORT) as cluster:
        yield cluster


def test_metrics_follow_the_cluster_and_forget_finished_jobs(watched, tmp):
    cards = Cards(tmp / "cards", "nvidia", "cards=4")
    coordd, agent = watched.coordd, watched.add("n1", *ANY_PORT, env=cards.env).agents["n1"]
    job = watched.detach("--name", "private", "--ranks-per-node", 2, "sleep", 300)
    watched.await_state(job, "RUNNING")
    cards.set("cards=4 lost=3")
    wait_until(lambda: scrape(coordd)['coord_node_cards{node="n1",state="free"}'] == 1, "it shows")

    user = watched.json("status", job)["user"]
    expected = {
        'coord_node_state{node="n1",state="ready"}': 1,
        'coord_node_state{node="n1",state="lost"}': 0,
        'coord_node_cards{node="n1",state="held"}': 2,
        'coord_jobs{state="running"}': 1,
        f'coord_job_info{{job_id="1",user="{user}",state="running"}}': 1,
        'coord_job_ranks{job_id="1"}': 2,
        'coord_jobs_ended_total{state="stopped"}': 0,
    }
    assert expected.items() <= scrape(coordd).items()
    wait_until(lambda: scrape(coordd)['coord_node_cards{node="n1",state="excluded"}'], "it is out")
    [problem] = [series for series in scrape(coordd) if series.startswith("coord_health_problem")]
    assert re.search(r'{node="n1",card="3",code="[a-z-]+",severity="fault"}', problem)
    expected = {
        "coord_ready": 1,
        "coord_agent_tasks": 1,
        'coord_agent_card_usable{card="2"}': 1,
        'coord_agent_card_usable{card="3"}': 0,
    }
    assert expected.items() <= scrape(agent).items()
    for daemon in coordd, agent:
        _, page = get(daemon, "/metrics")
        promtool("check", "metrics", input=page)
        assert "private" not in page

    watched.ok("stop", job)
    watched.run("launch", "--cards", "none", "false")
    after = scrape(coordd)
    assert not [series for series in after if "job_id" in series]
    assert {series: n for series, n in after.items() if series.startswith("coord_jobs") and n} == {
        'coord_jobs_ended_total{state="stopped"}': 1,
        'coord_jobs_ended_total{state="failed"}': 1,
    }


def test_an_agent_is_alive_without_its_coordinator_but_not_ready(watched):
    assert get(watched.coordd, "/readyz") == (200, "ok\n")
    joined = watched.add("n1", *ANY_PORT).agents["n1"]
    wait_until(lambda: get(joined, "/readyz") == (200, "ok\n"), "n1 has had its welcome")
    watched.coordd.kill()
    newcomer = watched.start_agent("n2", "--name", "n2", *ANY_PORT)
    wait_until(lambda: get(joined, "/readyz")[0] == 503, "n1 is not ready")
    assert get(joined, "/readyz")[1] == "it is not connected to the coordinator\n"
    assert get(newcomer, "/readyz")[0] == 503
    assert [get(agent, "/healthz")[0] for agent in (joined, newcomer)] == [200, 200]
    watched.coordd.start()
    wait_until(lambda: get(joined, "/readyz")[0] == get(newcomer, "/readyz")[0] == 200, "both are")


def test_the_endpoint_refuses_what_is_not_a_scrape(watched):
    assert get(watched.coordd, "/")[0] == 404
    assert get(watched.coordd, "/metrics", method="POST")[0] == 501
    assert get(watched.coordd, "/metrics", headers={"Long": "x" * 9000})[0] in (400, 413)
    assert get(watched.coordd, "/healthz?verbose")[0] == 200


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        (["--metrics-listen", "7411"], "is not HOST:PORT"),
        (["--metrics-listen", "{address}"], "the port is in use"),
        (["--log-format", "xml"], "neither text nor json"),
        (["--kubernetes-taint"], "only in a pod"),
    ],
)
def test_a_bad_option_stops_the_start(empty_cluster, tmp, arguments, complaint):
    arguments = [word.format(address=empty_cluster.address) for word in arguments]
    second = Daemon("coordd", tmp / "second", ["--listen", "127.0.0.1:0", *arguments], Loopback())
    assert second.await_exit() == 2 and complaint in second.log


def test_the_example_alerts_fire_and_use_real_metrics():
    alerts = ROOT / "deploy/prometheus/alerts.yaml"
    promtool("check", "rules", alerts)
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))
    documented = set(re.findall(r"^\| `(\w+)", (ROOT / "docs/monitoring.md").read_text(), re.M))
    sources = [
        path for part in ("agent", "common", "coordinator") for path in (ROOT / part).rglob("*.cc")
    ]
    families = r'(?:Family|add_for_each)\(\s*"(\w+)"'
    served = {name for path in sources for name in re.findall(families, path.read_text())}
    assert set(re.findall(r"\bcoord_\w+", alerts.read_text())) <= served <= documented


def test_each_log_line_is_json_whatever_users_write(empty_cluster):
    cluster, coordd = empty_cluster, empty_cluster.coordd
    coordd.close()
    plain = len(coordd.log)
    coordd.arguments += ["--log-format", "json"]
    coordd.start()
    agent = cluster.add("n1", "--log-format", "json").agents["n1"]
    cluster.run("launch", AWKWARD.encode() + b'\n\xff","level":"forged')
    coordd.await_log("job 1 has ended")
    agent.await_log("has ended")
    logs = {"coordd": coordd.log[plain:], "coord-agent": agent.log}
    lines = {name: list(map(json.loads, log.splitlines())) for name, log in logs.items()}
    for program, entries in lines.items():
        assert {entry["program"] for entry in entries} == {program}
        assert {entry["level"] for entry in entries} - {"warning"} == {"info"}
        assert all(datetime.fromisoformat(entry["time"]).tzinfo for entry in entries)
        assert any(entry.get("job") == 1 for entry in entries)
    assert any(entry.get("node") == "n1" for entry in lines["coordd"])
    assert AWKWARD + '\\n\\xff","level":"forged' in lines["coordd"][-1]["message"]


@pytest.fixture(scope="module")
def standard(tmp_path_factory):
    """Message classes from gRPC's own definitions, which Debian's grpc-proto has."""
    path = tmp_path_factory.mktemp("standard") / "descriptors"
    files = ["health/v1/health", "reflection/v1/reflection", "reflection/v1alpha/reflection"]
    files = [f"grpc/{name}.proto" for name in files]
    subprocess.run(["protoc", "-I/usr/share/grpc-proto", "-o", path, *files], check=True)
    return message_factory.GetMessages(
        descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes()).file
    )


def connect(cluster, anonymous=False):
    admin = yaml.safe_load((cluster.coordd.state / "admin.yaml").read_text())
    keys = ["ca"] if anonymous else ["ca", "key", "certificate"]
    tls = grpc.ssl_channel_credentials(*[admin[key].encode() for key in keys])
    return grpc.secure_channel(cluster.address, tls, [("grpc.enable_http_proxy", 0)])


def test_anyone_can_ask_after_the_coordinators_health(empty_cluster, standard):
    request, response = [
        standard[f"grpc.health.v1.HealthCheck{x}"] for x in ("Request", "Response")
    ]
    codec = request.SerializeToString, response.FromString
    with connect(empty_cluster, anonymous=True) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check", *codec)
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch", *codec)
        assert check(request()).status == next(watch(request())).status == response.SERVING
    with connect(empty_cluster) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check", *codec)
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch", *codec)
        for service in "", "coord.v1.Cluster":
            assert check(request(service=service)).status == response.SERVING
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            check(request(service="other"))
        assert next(watch(request(service="other"))).status == response.SERVICE_UNKNOWN
        updates = watch(request())
        assert next(updates).status == response.SERVING
        check(request())
        assert updates.is_active()
        empty_cluster.coordd.close()
        with pytest.raises(grpc.RpcError):
            next(updates)


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_is_enough_to_make_a_call(cluster, standard, version):
    prefix = f"grpc.reflection.{version}.ServerReflection"
    request, response = standard[prefix + "Request"], standard[prefix + "Response"]

    def ask(channel, *questions):
        path = f"/{prefix}/ServerReflectionInfo"
        call = channel.stream_stream(path, request.SerializeToString, response.FromString)
        return list(call((request(**question) for question in questions), timeout=60))

    with connect(cluster, anonymous=True) as channel:
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            ask(channel, {"list_services": ""})
    with connect(cluster) as channel:
        listing, missing, found = ask(
            channel,
            {"list_services": ""},
            {"file_by_filename": "none.proto"},
            {"file_containing_symbol": "coord.v1.Cluster.ListNodes"},
        )
        services = {service.name for service in listing.list_services_response.service}
        assert {"coord.v1.Agents", "coord.v1.Cluster", "grpc.health.v1.Health"} <= services
        assert missing.error_response.error_code == grpc.StatusCode.NOT_FOUND.value[0]

        files = found.file_descriptor_response.file_descriptor_proto
        learnt = message_factory.GetMessages(
            [descriptor_pb2.FileDescriptorProto.FromString(file) for file in files]
        )
        answer = channel.unary_unary("/coord.v1.Cluster/ListNodes")(b"")
    assert [node.name for node in learnt["coord.v1.NodeList"].FromString(answer).nodes] == [
        "n1",
        "n2",
    ]
