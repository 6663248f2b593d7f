"""The coordinator as any gRPC client would reach it."""
import importlib
import subprocess
import sys

import grpc
import yaml

from .processes import ROOT


def generate(out):
    """Returns what gives the messages of a file in proto/, by its name."""
    subprocess.run(
        ["protoc", "-I", ROOT / "proto", "--python_out", out, *ROOT.glob("proto/coord/v1/*.proto")],
        check=True,
    )
    sys.path.append(str(out))
    return lambda name: importlib.import_module(f"coord.v1.{name}_pb2")


def credentials(path):
    return {key: str(value).encode() for key, value in yaml.safe_load(path.read_text()).items()}


def connect(cluster, identity):
    authority = (cluster.coordd.state / "ca.crt").read_bytes()
    tls = grpc.ssl_channel_credentials(authority, identity.get("key"), identity.get("certificate"))
    return grpc.secure_channel(cluster.address, tls, [("grpc.enable_http_proxy", 0)])
