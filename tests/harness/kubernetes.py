"""A real Kubernetes control plane on test hosts, and a stand-in for what runs its pods.

The stand-in takes a pod as the API server has it, and gives it mounts, processes and a root file
system of its own. Every image is the host's root, and coord's image has /opt/coord besides.
"""
import base64
import json
import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

from .cluster import decoded
from .processes import BIN, BUILD, PATH, ROOT, children_of, clean_environment, wait_until

TOOLS = Path(os.environ.get("COORD_PREFIX", "")) / "bin"
CHART = ROOT / "deploy/kubernetes/chart"
COORD_IMAGE = "coord:"


class ControlPlane:
    def __init__(self, host, directory):
        self.host, self.directory, self._processes = host, directory, {}
        directory.mkdir(mode=0o700)
        token = secrets.token_hex()
        (directory / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", directory / "accounts.key"], check=True)
        server = {
            "server": f"https://{host.address}:6443",
            "certificate-authority": str(directory / "apiserver.crt"),
        }
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [
                {"name": "test", "context": dict(cluster="test", user="admin", namespace="coord")}
            ],
            "current-context": "test",
        }
        (directory / "config").write_text(json.dumps(config))
        self._start("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        self.start_api_server()
        self._start(
            "kube-controller-manager",
            *["--kubeconfig=config", "--leader-elect=false", "--secure-port=0"],
            "--controllers=daemonset,deployment,replicaset,root-ca-cert-publisher",
            "--root-ca-file=apiserver.crt",
        )

    def _popen(self, tool, *words, **options):
        return subprocess.Popen(
            self.host.command(TOOLS / tool, *map(str, words), cwd=self.directory),
            env=clean_environment(HOME=self.directory, KUBECONFIG=self.directory / "config"),
            **options,
        )

    def _start(self, tool, *words):
        with (self.directory / f"{tool}.log").open("ab") as log:
            self._processes[tool] = self._popen(tool, *words, stdout=log, stderr=log)

    def start_api_server(self):
        self._start(
            "kube-apiserver",
            *["--etcd-servers=http://127.0.0.1:2379", f"--advertise-address={self.host.address}"],
            *["--cert-dir=.", "--token-auth-file=tokens", "--authorization-mode=RBAC"],
            *["--service-cluster-ip-range=10.96.0.0/24", "--allow-privileged"],
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )

        def ready():
            assert self.api_server.poll() is None, (
                self.directory / "kube-apiserver.log"
            ).read_text()
            return self.run("kubectl", "get", "--raw=/readyz", check=False) == "ok"

        wait_until(ready, "the API server is ready", 240)

    @property
    def api_server(self):
        return self._processes["kube-apiserver"]

    def run(self, tool, *words, stdin=None, check=True):
        """Returns standard output. Without `check`, standard error follows that."""
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = self._popen(tool, *words, text=True, **pipes)
        out, err = process.communicate(json.dumps(stdin), timeout=200)
        assert process.returncode == 0 or not check, out + err
        return out if check else out + err

    def kubectl(self, *words, **options):
        return self.run("kubectl", *words, **options)

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "-o", "json"))

    def create(self, version, kind, name, **members):
        metadata = {"name": name, **members.pop("metadata", {})}
        thing = {"apiVersion": version, "kind": kind, "metadata": metadata, **members}
        self.kubectl("create", "-f", "-", stdin=thing)

    def await_pod(self, component, node=None):
        """The controllers make it. There is no scheduler, but a DaemonSet's pod names its node."""

        def found():
            for pod in self.get("pods", "-l", f"app.kubernetes.io/component={component}")["items"]:
                if node is None or f'["{node}"]' in json.dumps(pod["spec"]["affinity"]):
                    return pod

        return wait_until(found, f"there is a pod for the {component}", 120)


class Node:
    def __init__(self, plane, host, name, directory):
        self.plane, self.host, self.name = plane, host, name
        self.root = directory / name  # What hostPath volumes see.
        self.root.mkdir()

    def path(self, absolute):
        return self.root / absolute.lstrip("/")


class Pod:
    def __init__(self, node, pod, image_env=None):
        self.node, self.pod, self.spec = node, pod, pod["spec"]
        self.name, self._plane = pod["metadata"]["name"], node.plane
        self._image_env = image_env or {}
        self._directory = node.path(f"/var/lib/kubelet/pods/{pod['metadata']['uid']}")
        self._directory.mkdir(parents=True)
        self.volumes = {volume["name"]: self._prepare(volume) for volume in self.spec["volumes"]}
        for container in self.spec.get("initContainers", []):
            assert self._start(container).wait() == 0, self.log
        [self.container] = self.spec["containers"]
        self.process = self._start(self.container)

    @property
    def log(self):
        return decoded((self._directory / "log").read_bytes())

    def await_log(self, text):
        wait_until(lambda: text in self.log, f"{self.name} logs {text}")

    def probe(self, kind):
        """The status of the probe's request."""
        request = self.container[f"{kind}Probe"]["httpGet"]
        [port] = [
            p["containerPort"] for p in self.container["ports"] if p["name"] == request["port"]
        ]
        return int(self.fetch(port, request["path"], "-o", "/dev/null", "-w", "%{http_code}"))

    def fetch(self, port, path, *options):
        url = f"http://{self.node.host.address}:{port}{path}"
        command = self.node.host.command("curl", "-s", *options, url)
        return subprocess.run(
            command, env=clean_environment(), capture_output=True, text=True
        ).stdout

    def await_ready(self):
        def ready():
            assert self.process.poll() is None, self.log
            return self.probe("readiness") == 200

        wait_until(ready, f"{self.name} is ready")
        return self

    @property
    def first_process(self):
        return children_of(self.process.pid)[0]

    def stop(self):
        os.kill(self.first_process, signal.SIGTERM)
        assert self.process.wait(self.spec["terminationGracePeriodSeconds"]) == 0, self.log

    def restart(self):
        """Only the container, once it has ended."""
        self.process.wait()
        self.process = self._start(self.container)

    def refresh(self):
        """As the kubelet does now and then, for tokens and ConfigMaps."""
        for volume in self.spec["volumes"]:
            self._prepare(volume)

    def _prepare(self, volume):
        [(kind, source)] = [item for item in volume.items() if item[0] != "name"]
        if kind == "hostPath":
            path = self.node.path(source["path"])
            if source["type"] == "DirectoryOrCreate":
                path.mkdir(parents=True, exist_ok=True)
            assert path.is_file() if source["type"] == "File" else path.is_dir(), path
            return path
        if source.get("medium") == "Memory":
            return None
        path = self._directory / volume["name"]
        if kind == "persistentVolumeClaim":
            path = self.node.path(
                "/claims/" + self._plane.get("pvc", source["claimName"])["metadata"]["uid"]
            )
        path.mkdir(parents=True, exist_ok=True)
        group = self.spec["securityContext"].get("fsGroup")
        os.chown(path, 0, group or 0)
        path.chmod(0o2775 if kind == "persistentVolumeClaim" else 0o777)
        for part in source.get("sources", [{kind: source}]):
            for name, content in self._files(part).items():
                draft = path / "draft"
                draft.write_bytes(content)
                os.chown(draft, 0, group or 0)
                draft.chmod(source["defaultMode"] | (0o440 if group else 0))
                draft.replace(path / name)
        return path

    def _files(self, part):
        [(kind, source)] = part.items()
        if kind == "serviceAccountToken":
            bound = ["--bound-object-kind=Pod", f"--bound-object-name={self.name}"]
            token = self._plane.kubectl("create", "token", self.spec["serviceAccountName"], *bound)
            return {source["path"]: token.encode()}
        if kind == "downwardAPI":
            return {item["path"]: self._field(item).encode() for item in source["items"]}
        if kind not in ("secret", "configMap"):
            return {}
        name = source.get("secretName") or source["name"]
        data = wait_until(
            lambda: self._plane.get(kind.lower(), name).get("data"), f"{name} has its keys"
        )
        paths = {item["key"]: item["path"] for item in source.get("items", [])}
        decode = base64.b64decode if kind == "secret" else str.encode
        return {path: decode(data[key]) for key, path in (paths or {k: k for k in data}).items()}

    def _field(self, reference):
        return {
            "metadata.name": self.name,
            "metadata.namespace": self.pod["metadata"]["namespace"],
            "spec.nodeName": self.node.name,
            "status.hostIP": self.node.host.address,
            "status.podIP": self.node.host.address,
        }[reference["fieldRef"]["fieldPath"]]

    def _environment(self, container):
        api = {"KUBERNETES_SERVICE_HOST": self._plane.host.address, "KUBERNETES_SERVICE_PORT": 6443}
        env = clean_environment(PATH=PATH, HOME="/root", **api)
        if not container["image"].startswith(COORD_IMAGE):
            env.update(self._image_env)
        for entry in container.get("env", []):
            env[entry["name"]] = entry.get("value") or self._field(entry["valueFrom"])
        return env

    def _mounts(self, container, env):
        """Pairs of a source, which is None for memory, and a volumeMount."""
        mounts = [(Path(f"/dev/{name}"), f"/dev/{name}") for name in ("null", "zero", "urandom")]
        mounts.append((self._hosts_file(), "/etc/hosts"))
        if container["image"].startswith(COORD_IMAGE):
            script = ROOT / "deploy/kubernetes/run-agent"
            mounts += [(BIN, "/opt/coord/bin"), (script, "/opt/coord/run-agent")]
        # As NVIDIA's runtime does.
        if self.spec.get("runtimeClassName") == "nvidia" and env.get("NVIDIA_VISIBLE_DEVICES"):
            library = "libnvidia-ml.so.1"
            mounts.append((BUILD / "fakes/nvidia" / library, f"/usr/lib/{library}"))
        return [(source, {"mountPath": path}) for source, path in mounts] + [
            (self.volumes[mount["name"]], mount) for mount in container["volumeMounts"]
        ]

    def _hosts_file(self):
        """For the cluster's DNS and its Services. The coordinator runs beside the API server."""
        services = self._plane.get("services")["items"]
        names = ["{name}.{namespace}.svc".format(**service["metadata"]) for service in services]
        path = self._directory / "hosts"
        path.write_text(f"127.0.0.1 localhost\n{self._plane.host.address} {' '.join(names)}\n")
        return path

    def _privileges(self, context):
        words = [f"--reuid={context['runAsUser']}", f"--regid={context['runAsGroup']}"]
        words.append(f"--groups={context['fsGroup']}" if "fsGroup" in context else "--clear-groups")
        if context.get("allowPrivilegeEscalation") is False:
            words.append("--no-new-privs")
        if not context.get("privileged"):
            assert context["capabilities"]["drop"] == ["ALL"]
            kept = [f",+{name.lower()}" for name in context["capabilities"].get("add", [])]
            words += ["--bounding-set=-all" + "".join(kept), "--inh-caps=-all"]
        return words

    def _start(self, container):
        env = self._environment(container)
        context = {**self.spec["securityContext"], **container["securityContext"]}
        scratch = self._directory / f"{container['name']}.root"
        scratch.mkdir(exist_ok=True)
        lines = [
            # Runtimes start a container with little memory that it may lock.
            f"umask 022; ulimit -S -l 64; mount -t tmpfs layer {scratch}; cd {scratch}",
            "mkdir upper work root",
            "mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work image root; cd root",
            "mount -t proc proc proc; mount -t sysfs -o ro sysfs sys",
            "mount -t tmpfs -o mode=755 dev dev; mount -t tmpfs -o mode=755 run run",
            "mount -t tmpfs tmp tmp",
        ]
        for source, mount in self._mounts(container, env):
            target = "." + mount["mountPath"].replace("/var/run/", "/run/")
            if source is None or source.is_dir():
                lines.append(f"mkdir -p {target}")
            else:
                lines.append(f"mkdir -p {os.path.dirname(target)}; touch {target}")
            what = f"--bind {shlex.quote(str(source))}" if source else "-t tmpfs memory"
            lines.append(f"mount {'-o ro' if mount.get('readOnly') else ''} {what} {target}")
        if context.get("readOnlyRootFilesystem"):
            lines.append("mount -o remount,bind,ro .")
        words = [
            re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], word)
            for word in container["command"] + container.get("args", [])
        ]
        variables = [f"{name}={value}" for name, value in env.items()]
        entry = ["chroot", ".", "setpriv", *self._privileges(context), "env", "-i", *variables]
        lines.append("exec " + shlex.join(entry + words))
        isolated = ["unshare", "--mount", "--pid", "--fork", "sh", "-ec", "\n".join(lines)]
        with (self._directory / "log").open("ab") as log:
            return subprocess.Popen(
                self.node.host.command(*isolated),
                env=clean_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )


def install_ascend_driver(node):
    for folder in "/usr/local/Ascend/driver", "/usr/local/bin", "/usr/local/dcmi", "/etc":
        node.path(folder).mkdir(parents=True)
    shutil.copy(BUILD / "fakes/ascend/libdcmi.so", node.path("/usr/local/dcmi"))
    shutil.copy(BUILD / "fakes/ascend-tools/npu-smi", node.path("/usr/local/bin"))
    for name in "/etc/hccn.conf", "/etc/ascend_install.info":
        node.path(name).touch()
