"""The chart on a real API server, with RBAC. The tests share one installation, and run in order."""
import json
import os
import re
import shutil
import signal
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import yaml
from google.protobuf import descriptor_pb2, json_format, message_factory

from harness.cards import Cards
from harness.cluster import Client, finish
from harness.hosts import Network
from harness.kubelet import Kubelet, claim, devices, pod
from harness.kubernetes import CHART, TOOLS, ControlPlane, Node, Pod, install_ascend_driver
from harness.processes import PATH, children_of, name_of, wait_until

pytestmark = pytest.mark.root

MANIFESTS = CHART.parent / "coord.yaml"
THEIR_TAINT = {"key": "coord/dedicated", "value": "true", "effect": "NoSchedule"}
OUR_TAINT = {"key": "coord/card-fault", "effect": "NoSchedule"}
IMAGE_ENV = {"PATH": f"/opt/training/bin:{PATH}", "COORD_FAKE_CARDS": "/data/cards"}
VALUES = {
    "users": [{"name": "ann", "uid": 41001, "groups": [41500]}],
    "adminUser": "ann",
    "logFormat": "json",
    "cardFaults": {"taint": True},
    "coordinator": {"extraArgs": ["--node-timeout=10s"]},
    "pools": {"nvidia": {"rdma": {"enabled": False}}},
    "agent": {
        "image": "training:1",
        "env": [{"name": "NCCL_DEBUG", "value": "WARN"}],
        "volumes": [{"name": "data", "hostPath": {"path": "/srv", "type": "Directory"}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    },
}


class Site:
    """gpu-1 has an unprivileged pod, npu-1 a privileged one, and web-1 none."""

    def __init__(self, stack):
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="coord-k8s-")))
        network = stack.enter_context(Network(2))
        plane = self.plane = ControlPlane(network.head, directory / "plane")
        plane.kubectl("create", "namespace", "coord")
        plane.create("node.k8s.io/v1", "RuntimeClass", "nvidia", handler="nvidia")
        self.head = Node(plane, network.head, "web-1", directory)
        plane.create("v1", "Node", "web-1")
        self.nodes, self.cards, self.kubelets, self.agents = {}, {}, {}, {}
        for host, name, pool in zip(network.hosts, ["gpu-1", "npu-1"], ["nvidia", "ascend"]):
            node = self.nodes[name] = Node(plane, host, name, directory)
            labels = {"labels": {"coord/pool": pool}}
            plane.create("v1", "Node", name, metadata=labels)
            # This replaces the taint that says that no kubelet has reported yet.
            plane.kubectl(
                "patch", "node", name, "-p", json.dumps({"spec": {"taints": [THEIR_TAINT]}})
            )
            node.path("/srv").mkdir()
            node.path("/srv").chmod(0o1777)
            self.cards[name] = Cards(node.path("/srv/cards"), pool, "cards=4")
            sockets = node.path("/var/lib/kubelet/pod-resources")
            sockets.mkdir(0o750, parents=True)
            self.kubelets[name] = stack.enter_context(closing(Kubelet(sockets / "kubelet.sock")))
        install_ascend_driver(self.nodes["npu-1"])

        self.helm("install", VALUES)
        self.start_coordinator()
        for name in self.nodes:
            self.start_agent(name)
        self.state = self.coordinator.volumes["state"] / "state"
        shutil.copy(self.state / "admin.yaml", directory)
        # Where kubectl port-forward connects. The name in admin.yaml does not resolve here.
        forwarded = {"COORD_COORDINATOR": "127.0.0.1:7410"}
        self.ctl = Client(directory, directory / "admin.yaml", network.head, forwarded)
        stack.callback(self.ctl.close)

    def helm(self, verb, values, **options):
        return self.plane.run("helm", verb, "coord", CHART, "-f", "-", stdin=values, **options)

    def render_and_try(self, values):
        """As a second release, which the API server checks but does not store."""
        text = self.plane.run("helm", "template", "other", CHART, "-f", "-", stdin=values)
        objects = {"apiVersion": "v1", "kind": "List", "items": list(yaml.safe_load_all(text))}
        self.plane.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", stdin=objects)
        return objects["items"]

    def start_coordinator(self):
        self.coordinator = Pod(self.head, self.plane.await_pod("coordinator")).await_ready()

    def start_agent(self, name):
        made = self.plane.await_pod("agent", name)
        self.agents[name] = Pod(self.nodes[name], made, IMAGE_ENV).await_ready()

    def launch(self, script, *options, node="gpu-1"):
        shape = ["--hosts", node, "--ranks-per-node", 1, "--wait", "--chdir", "/data"]
        return self.ctl.start("launch", "--no-prefix", *shape, *options, "sh", "-ec", script)

    def shell(self, script, **options):
        result = finish(self.launch(script, **options))
        assert result.code == 0, result
        return result.out

    def start_job(self, script, name, *options):
        launch = self.launch(f"{script}\ntouch {name}; while :; do sleep 0.1; done", *options)
        wait_until(self.nodes["gpu-1"].path(f"/srv/{name}").exists, "the job runs")
        return launch

    def await_condition(self, name, status, taints):
        def reached():
            node = self.plane.get("node", name)
            found = [c for c in node["status"].get("conditions", []) if c["type"] == "CardFault"]
            actual = found[0]["status"] if found else None
            return (actual, node["spec"]["taints"]) == (status, taints) and (found or True)

        return wait_until(reached, f"{name} has CardFault {status} and {taints}", 90)

    def mend(self, name):
        self.cards[name].set("cards=4")

        def usable():
            topology = json.loads(self.ctl.run("topo", "-o", "json", "--hosts", name).out)
            return not any(card["unusable"] for card in topology["nodes"][0]["cards"])

        wait_until(usable, "the driver has the cards again")
        self.ctl.ok("undrain", name, "--cards", "0-3")


@pytest.fixture(scope="module")
def site():
    with ExitStack() as stack:
        yield Site(stack)


def test_the_plain_manifests_are_the_charts_and_are_accepted(site):
    rendered = site.plane.run("helm", "template", "coord", CHART, "--namespace", "coord")
    assert list(yaml.safe_load_all(MANIFESTS.read_text())) == list(yaml.safe_load_all(rendered))
    site.plane.run("helm", "lint", "--strict", CHART)
    site.render_and_try({})
    project = (CHART.parents[2] / "CMakeLists.txt").read_text()
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f"project(coord VERSION {version} " in project


def test_a_pool_can_be_added_changed_or_left_out(site):
    pools = {
        "nvidia": None,
        "ascend": {"ascend": {"hostPaths": {"/etc/hccn.conf": ""}}, "kubelet": {"wholeNode": True}},
        "a100": {"vendor": "nvidia", "rdma": {"resource": "rdma/hca"}, "shmSize": "64Gi"},
    }
    values = {"pools": pools, "cardFaults": {"conditions": False}}
    objects = site.render_and_try(values)
    specs = {
        item["metadata"]["name"]: item["spec"]["template"]["spec"]
        for item in objects
        if item["kind"] == "DaemonSet"
    }
    assert set(specs) == {"other-agent-a100", "other-agent-ascend"}
    [container] = specs["other-agent-a100"]["containers"]
    assert container["resources"] == {"limits": {"rdma/hca": 1}}
    assert "privileged" not in container["securityContext"]
    ascend = json.dumps(specs["other-agent-ascend"])
    assert "/usr/local/dcmi" in ascend and "hccn" not in ascend and "whole-node" in ascend
    assert "ClusterRole" not in [item["kind"] for item in objects]


@pytest.mark.parametrize(
    "values, complaint",
    [
        ({"users": [{"name": "trainer", "uid": 0}]}, "uid"),
        ({"users": [{"name": "a\nb:x:0:0::/:", "uid": 5}]}, "name"),
        ({"users": [{"name": "trainer", "uid": 5}, {"name": "bob", "uid": 5}]}, "earlier user"),
        ({"adminUser": "root"}, "users has only trainer"),
        ({"pools": {"a100": {"vendr": "nvidia"}}}, "vendr"),
    ],
)
def test_the_chart_refuses_bad_values(site, values, complaint):
    said = site.helm("template", values, check=False)
    assert said.startswith("Error") and complaint in said


def test_only_the_coordinator_has_rights_and_only_those_it_uses(site):
    def rights(account, namespace):
        who = f"--as=system:serviceaccount:coord:{account}"
        table = site.plane.kubectl("auth", "can-i", "--list", who, "-n", namespace, "--no-headers")
        return {" ".join(line.split()) for line in table.splitlines()}

    nodes = {"nodes [] [] [patch]", "nodes/status [] [] [get patch]"}
    for namespace, more in [
        ("coord", {"secrets [] [coord-join] [patch]"}),
        ("default", {"events [] [] [create]"}),
    ]:
        anyones = rights("stranger", namespace)
        assert rights("coord", namespace) - anyones == nodes | more
        assert rights("coord-agent", namespace) == anyones
    by_default = [item for item in yaml.safe_load_all(MANIFESTS.read_text()) if "rules" in item]
    assert not [
        rule for role in by_default for rule in role["rules"] if "nodes" in rule["resources"]
    ]


def test_agents_run_on_labelled_nodes_under_their_names(site):
    assert len(site.plane.get("pods")["items"]) == 3
    nodes = site.ctl.json("nodes")["nodes"]
    assert [(node["name"], node["cards"], node["labels"]) for node in nodes] == [
        ("gpu-1", 4, {"pool": "nvidia"}),
        ("npu-1", 4, {"pool": "ascend"}),
    ]
    [service] = site.plane.get("services")["items"]
    assert service["spec"]["selector"].items() <= site.coordinator.pod["metadata"]["labels"].items()
    for one in site.coordinator, *site.agents.values():
        assert one.probe("liveness") == 200
    assert all(json.loads(line)["level"] == "info" for line in site.coordinator.log.splitlines())


def test_a_job_runs_across_the_pods_as_a_user_that_their_image_lacks(site, tmp):
    (tmp / "job.sh").write_text("echo $(id -un) $(id -G) $COORD_NODE_ADDRESS $NCCL_DEBUG $PATH")
    ranks = site.ctl.ok("launch", "--nodes", 2, "--cards", "none", "--upload", tmp, "sh", "job.sh")
    assert ranks.by_rank() == {
        rank: [f"ann 41001 41500 {node.host.address} WARN {IMAGE_ENV['PATH']}"]
        for rank, node in enumerate(site.nodes.values())
    }
    assert site.shell("echo $CUDA_VISIBLE_DEVICES").startswith("GPU-")
    assert site.shell("echo $ASCEND_DEVICE_ID", node="npu-1") == "0\n"
    needs = "touch ~/file /dev/shm/file; stat -f -c %T /dev/shm; ulimit -l; ulimit -H -l"
    shm, memlock, most = site.shell(needs).split()
    assert shm == "tmpfs" and memlock == most
    assert (memlock == "unlimited") != ("lacks SYS_RESOURCE" in site.agents["gpu-1"].log)


@pytest.mark.parametrize("node", ["gpu-1", "npu-1"])
def test_a_rank_can_reach_no_secret_and_nothing_that_root_runs(site, node):
    inside = Path(f"/proc/{site.agents[node].first_process}/root")
    private = ["/run/coord/join/join-token", "/var/lib/coord-agent/state/node.yaml"]
    private += ["/run/coord/kubelet/kubelet.sock", "/proc/1/environ"]
    fixed = [
        "/opt/coord",
        "/opt/coord/bin",
        "/etc/passwd",
        "/run/coord/users",
        "/var/lib/coord-work",
    ]
    assert all((inside / path[1:]).exists() for path in private + fixed)
    assert (inside / private[0][1:]).read_text() == (site.state / "join-token").read_text()
    assert not (inside / "run/secrets").exists()
    script = f"""
        for path in {" ".join(private)}; do [ ! -r $path ] || echo reads $path; done
        for path in {" ".join(fixed)}; do [ ! -w $path ] || echo writes $path; done
        env | grep -e coord1 -e KUBERNETES || grep -e NoNewPrivs -e CapEff /proc/self/status
    """
    assert site.shell(script, node=node).split() == ["CapEff:", "0" * 16, "NoNewPrivs:", "1"]


def test_grpcurl_finds_the_api_by_reflection(site):
    admin = yaml.safe_load((site.state / "admin.yaml").read_text())
    options = ["-authority", "coordd"]
    for flag, key in {"-cacert": "ca", "-cert": "certificate", "-key": "key"}.items():
        (site.plane.directory / f"{key}.pem").write_text(admin[key])
        options += [flag, f"{key}.pem"]

    def grpcurl(*words):
        return site.plane.run("grpcurl", *options, "127.0.0.1:7410", *words)

    assert "coord.v1.Cluster" in grpcurl("list").split()
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    assert len(json.loads(grpcurl("coord.v1.Cluster/ListNodes"))["nodes"]) == 2


def test_the_stand_in_kubelet_speaks_as_the_real_one_is_built_to():
    program = (TOOLS / "kubelet").read_bytes()
    start = re.search(rb"\n.[\w./]+/podresources/v1/api.proto\x12\x02v1", program, re.S).start()
    end = program.index(b"b\x06proto3", start) + 8
    real = descriptor_pb2.FileDescriptorProto.FromString(program[start:end])
    assert (real.service[0].name, real.service[0].method[0].name) == ("PodResourcesLister", "List")
    answer = message_factory.GetMessages([real])["v1.ListPodResourcesResponse"].FromString(
        pod("ml/x", devices("resource", "id"), claim("driver", "device"))
    )
    container = {
        "name": "main",
        "devices": [{"resourceName": "resource", "deviceIds": ["id"]}],
        "dynamicResources": [
            {"claimResources": [{"driverName": "driver", "deviceName": "device"}]}
        ],
    }
    assert json_format.MessageToDict(answer) == {
        "podResources": [{"name": "x", "namespace": "ml", "containers": [container]}]
    }


def test_a_card_that_another_pod_holds_is_not_handed_out(site):
    site.kubelets["npu-1"].pods = [
        pod("ml/other", devices("huawei.com/Ascend910", "Ascend910-0")),
        pod(f"coord/{site.agents['npu-1'].name}", devices("huawei.com/Ascend910", "Ascend910-1")),
    ]
    wait_until(lambda: site.ctl.json("nodes")["nodes"][1]["free_cards"] == 3, "a card is held")
    refused = site.ctl.run("launch", "--hosts", "npu-1", "--chdir", "/", "true")
    assert "card 0 is held by pod ml/other" in refused.err
    site.kubelets["npu-1"].pods = []


def test_a_card_fault_shows_in_describe_node_and_clears(site):
    site.await_condition("gpu-1", "False", [THEIR_TAINT])
    site.cards["gpu-1"].set("cards=4 lost=2")
    site.await_condition("gpu-1", "True", [THEIR_TAINT, OUR_TAINT])
    described = site.plane.kubectl("describe", "node", "gpu-1")
    assert re.search(r"CardFault +True .* CardIsFaulty +card 2: ", described), described
    assert re.search(r"Warning +CardIsFaulty .* coordd +card 2: ", described), described
    assert "coord/card-fault:NoSchedule" in described

    site.plane.kubectl("taint", "node", "gpu-1", "later=1:PreferNoSchedule")
    later = {"key": "later", "value": "1", "effect": "PreferNoSchedule"}
    site.mend("gpu-1")
    site.await_condition("gpu-1", "False", [later, THEIR_TAINT])
    assert re.search(r"Normal +CardsAreSound", site.plane.kubectl("describe", "node", "gpu-1"))
    site.plane.kubectl("taint", "node", "gpu-1", "later-")


def test_reports_outlast_a_hung_api_server_a_foreign_certificate_and_a_stale_token(site):
    coordinator = site.coordinator
    [account] = [path for name, path in coordinator.volumes.items() if name.startswith("kube-api")]
    site.plane.api_server.send_signal(signal.SIGSTOP)
    site.cards["npu-1"].set("cards=4 lost=1")
    pending = "coord_kubernetes_pending_objects 1"
    wait_until(lambda: pending in coordinator.fetch(7411, "/metrics"), "a report is under way")
    site.shell("true")
    site.plane.api_server.kill()
    coordinator.await_log("cannot reach the Kubernetes API server")

    authority = (account / "ca.crt").read_text()
    (account / "ca.crt").write_text((site.state / "ca.crt").read_text())
    (account / "token").write_text("stale")
    site.plane.start_api_server()
    coordinator.await_log("its certificate is not trusted")
    (account / "ca.crt").write_text(authority)
    coordinator.await_log("answers 401")
    coordinator.refresh()
    site.await_condition("npu-1", "True", [THEIR_TAINT, OUR_TAINT])


def test_a_job_outlives_an_upgrade_the_coordinators_pod_and_a_crash_of_its_agent(site):
    agent = site.agents["gpu-1"]
    launch = site.start_job("", "long")
    users = VALUES["users"] + [{"name": "bob", "uid": 41002}]
    site.helm("upgrade", {**VALUES, "users": users, "logFormat": "text"})
    wait_until(
        lambda: all(
            item["status"]["observedGeneration"] == 2
            for item in site.plane.get("daemonsets")["items"]
        ),
        "the DaemonSets' controller has acted",
    )
    assert site.plane.await_pod("agent", "gpu-1")["metadata"] == agent.pod["metadata"]
    assert site.plane.get("secret", "coord-join")["data"]["join-token"]
    agent.refresh()

    site.coordinator.stop()
    wait_until(lambda: agent.probe("readiness") == 503, "the agent is not ready")
    assert agent.probe("liveness") == 200
    [process] = [p for p in children_of(agent.first_process) if name_of(p) == "coord-agent"]
    os.kill(process, signal.SIGKILL)
    agent.await_log("the agent died of signal 9")
    wait_until(
        lambda: site.plane.await_pod("coordinator")["metadata"]["name"] != site.coordinator.name,
        "the coordinator has a new pod",
    )
    site.start_coordinator()
    agent.await_ready()
    [job] = [job for job in site.ctl.json("jobs")["jobs"] if "exit_code" not in job]
    site.ctl.await_state(job["id"], "RUNNING")
    site.ctl.ok("stop", job["id"])
    assert "stopped by ann" in finish(launch).err
    assert site.shell("until id -u bob 2>/dev/null; do sleep 0.2; done") == "41002\n"

    # The fault was published by the previous coordinator.
    site.agents["npu-1"].await_ready()
    site.mend("npu-1")
    site.await_condition("npu-1", "False", [THEIR_TAINT])


def test_a_replaced_pod_warns_its_ranks_and_comes_back_as_the_same_node(site):
    resume = """
        [ ! -e checkpoint ] || exec echo resumed in attempt $COORD_ATTEMPT
        trap 'sleep 0.5; touch checkpoint; exit 0' TERM
    """
    launch = site.start_job(resume, "resumable", "--max-restarts", 1)
    old = site.agents["gpu-1"]
    old.stop()
    site.plane.kubectl("delete", "pod", old.name)
    site.start_agent("gpu-1")
    result = finish(launch)
    assert (result.code, result.out) == (0, "resumed in attempt 1\n"), result
    assert "joined as" in old.log and "joined as" not in site.agents["gpu-1"].log


def test_a_killed_container_fails_its_job_and_silence_clears_no_fault(site):
    site.cards["npu-1"].set("cards=4 lost=0")
    site.await_condition("npu-1", "True", [THEIR_TAINT, OUR_TAINT])
    launch = site.start_job("", "doomed")
    site.agents["npu-1"].stop()
    os.kill(site.agents["gpu-1"].first_process, signal.SIGKILL)
    site.coordinator.await_log("node npu-1 is lost")
    site.await_condition("gpu-1", "Unknown", [THEIR_TAINT])
    site.agents["gpu-1"].restart()
    result = finish(launch)
    assert result.code == 125 and "node gpu-1: " in result.err, result
    site.await_condition("gpu-1", "False", [THEIR_TAINT])
    site.await_condition("npu-1", "True", [THEIR_TAINT, OUR_TAINT])


def test_a_removed_node_loses_its_condition_and_taint(site):
    site.ctl.ok("nodes", "--remove", "npu-1")
    site.await_condition("npu-1", None, [THEIR_TAINT])
