"""A stand-in for the kubelet's pod-resources socket."""
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc


def field(number, content):
    """Encoded by hand, so that it shares no declaration with the product."""
    data = content.encode() if isinstance(content, str) else content
    length, rest = b"", len(data)
    while rest > 127:
        length, rest = length + bytes([rest & 127 | 128]), rest >> 7
    return bytes([number << 3 | 2]) + length + bytes([rest]) + data


def devices(resource, *ids):
    return field(2, field(1, resource) + b"".join(field(2, one) for one in ids))


def claim(driver, device):
    return field(5, field(4, field(2, driver) + field(4, device)))


def pod(path, *holdings):
    namespace, name = path.split("/")
    container = field(1, "main") + b"".join(holdings)
    return field(1, field(1, name) + field(2, namespace) + field(3, container))


class Kubelet:
    def __init__(self, socket):
        self.socket, self.pods = socket, []
        self.awake = threading.Event()
        self.start()

    def _list(self, requests, _):
        assert list(requests) == [b""]  # This also waits for the client to finish.
        self.awake.wait()
        return b"".join(self.pods)

    def start(self):
        self.awake.set()
        methods = {"List": grpc.stream_unary_rpc_method_handler(self._list)}
        self._server = grpc.server(
            ThreadPoolExecutor(4),
            [grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)],
        )
        self._server.add_insecure_port(f"unix:{self.socket}")
        self._server.start()

    def close(self):
        self.awake.set()
        self._server.stop(0).wait()
