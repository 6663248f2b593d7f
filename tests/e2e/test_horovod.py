"""What Horovod is given. tests/extended has Horovod itself."""
from harness.processes import PYTHON

GLOO = ["launch", "--framework", "horovod-gloo", "--cards", "none"]

STORE = """
import http.client, os, socket
address, port = (os.environ["HOROVOD_GLOO_RENDEZVOUS_" + name] for name in ("ADDR", "PORT"))
def ask(method, path, body=None, headers={}):
    connection = http.client.HTTPConnection(address, port)
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    return response.status, response.read()
"""


def test_cross_ranks_count_only_the_nodes_that_have_the_local_rank(cluster):
    ranks = cluster.add("n3").ok(*GLOO, "-N", 3, "--ranks", 5, "env").environments()
    names = "HOSTNAME RANK SIZE LOCAL_RANK LOCAL_SIZE CROSS_RANK CROSS_SIZE".split()
    assert [" ".join(ranks[rank]["HOROVOD_" + name] for name in names) for rank in range(5)] == [
        "n1 0 5 0 2 0 3",
        "n1 1 5 1 2 0 2",
        "n2 2 5 0 2 1 3",
        "n2 3 5 1 2 1 2",
        "n3 4 5 0 1 2 3",
    ]


def test_the_store_keeps_a_scope_until_all_its_members_are_done(local):
    script = """
value = bytes(range(256))
assert ask("GET", "/global/0")[0] == 404
for member in "01":
    assert ask("PUT", "/global/" + member, value)[0] == 200
assert ask("DELETE", "/global/0")[0] == 200
assert ask("GET", "/global/0") == (200, value)
assert ask("DELETE", "/global/1")[0] == 200
assert ask("GET", "/global/0")[0] == 404

assert ask("GET", "/global")[0] == 400
assert ask("PUT", "/global/0", headers={"Content-Length": 5 << 20})[0] == 413
"""
    local.ok(*GLOO, PYTHON, "-c", STORE + script)


def test_the_store_listens_before_any_rank_starts_and_on_one_address(four_hosts):
    script = """
print(address, ask("PUT", "/global/" + os.environ["RANK"], b"")[0])
if os.environ["RANK"] == "0":
    assert socket.socket().connect_ex(("172.17.0.1", int(port))) != 0
    while any(ask("GET", f"/global/{rank}")[0] == 404 for rank in range(4)):
        continue
"""
    result = four_hosts.ok(*GLOO, "-N", 4, PYTHON, "-c", STORE + script)
    assert result.by_rank() == dict.fromkeys(range(4), ["10.77.0.2 200"])
