"""Everything that needs a real NVIDIA GPU. Run it with: tests/run --extended nvidia

It needs only Python's own library, so that it runs on a host where nothing can be installed.
COORD_MAX_BYTES lowers the largest size of its sweeps.
"""
import importlib.util
import json
import os
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harness.processes import BIN, BUILD, ROOT


def library_path():
    """The caller's libraries, then the bundle's, and then wherever NCCL usually is."""
    pip = importlib.util.find_spec("nvidia")
    wheels = [f"{path}/nccl/lib" for path in pip.submodule_search_locations] if pip else []
    places = [os.environ.get("LD_LIBRARY_PATH"), f"{BUILD}/lib", *wheels, "/usr/local/cuda/lib64"]
    return ":".join(filter(None, places))


def output_of(*words):
    words = [str(word) for word in words]
    result = subprocess.run(words, capture_output=True, text=True, timeout=1800)
    assert result.returncode == 0, f"{' '.join(words)}\n{result.stdout[-6000:]}\n{result.stderr}"
    return result.stdout


def coordctl(command, *words):
    return output_of(BIN / "coordctl", "--local", command, *words)


def report(command, *words):
    return json.loads(coordctl(command, "-o", "json", *words))


def link_types(topology):
    return {(link["a"], link["b"]): link["type"] for link in topology["nodes"][0]["links"]}


class OnRealCards(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        home = tempfile.TemporaryDirectory(prefix="coord-nvidia-")
        cls.addClassCleanup(home.cleanup)
        cls.directory = Path(home.name)
        os.environ.update(XDG_STATE_HOME=home.name, LD_LIBRARY_PATH=library_path())
        listing = output_of(
            "nvidia-smi", "--query-gpu=index,uuid,pci.bus_id", "--format=csv,noheader"
        )
        cls.cards = [line.split(", ") for line in listing.splitlines()]

    def test_discovery_agrees_with_nvidia_smi(self):
        found = report("topo")["nodes"][0]["cards"]
        self.assertEqual(
            [(str(card["index"]), card["uuid"], card["bus_id"]) for card in found if card["uuid"]],
            [(index, uuid, bus_id[-12:].lower()) for index, uuid, bus_id in self.cards],
        )
        print(coordctl("topo"))

    def test_links_agree_with_nvidia_smi(self):
        if len(self.cards) < 2:
            self.skipTest("there is only one card")
        saved = self.directory / "topo.txt"
        saved.write_text(output_of("nvidia-smi", "topo", "-m"))
        theirs = link_types(report("topo", "--nvidia-smi", saved))
        ours = link_types(report("topo"))
        self.assertEqual({pair: ours.get(pair) for pair in theirs}, theirs)

    def test_health_finds_nothing(self):
        print(coordctl("health"))

    def test_a_launch_gets_its_card(self):
        index, uuid, _ = self.cards[-1]
        seen = coordctl("launch", "--cards", index, "--", "printenv", "CUDA_VISIBLE_DEVICES")
        self.assertEqual(seen, f"[0] {uuid}\n")

    def bench(self, cards):
        largest = os.environ.get("COORD_MAX_BYTES", "1G")
        table = coordctl("bench", "--cards", cards, "--max-bytes", largest)
        print(table)
        self.assertIn("\n# NCCL 2.", table)
        self.assertEqual(table.count("# Out of bounds values : 0 OK"), 6)

    def test_bench_on_one_card(self):
        self.bench(self.cards[0][0])

    def test_bench_on_all_cards(self):
        if len(self.cards) < 2:
            self.skipTest("there is only one card")
        self.bench("all")

    def test_two_ranks_on_one_card(self):
        """So that even one card tests a group. NCCL takes them for two hosts, and uses sockets."""
        with socket.socket() as reserved:
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", 0))
            job = {
                **os.environ,
                "CUDA_VISIBLE_DEVICES": self.cards[0][1],
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": str(reserved.getsockname()[1]),
                "NCCL_IB_DISABLE": "1",
                "NCCL_SOCKET_IFNAME": "=lo",
                "TORCHELASTIC_RUN_ID": os.urandom(16).hex(),
                "WORLD_SIZE": "2",
            }
            probe = [BIN / "coord-probe", "--backend=nccl", "--max-bytes=1M", "--iterations=2"]
            logs = [self.directory / f"rank-{rank}" for rank in range(2)]
            ranks = []
            for rank, log in enumerate(logs):
                env = {**job, "RANK": str(rank), "NCCL_HOSTID": f"host-{rank}"}
                with log.open("w") as file:
                    ranks.append(subprocess.Popen(probe, env=env, stdout=file))
            statuses = [rank.wait() for rank in ranks]
        self.assertEqual(statuses, [0, 0], "".join(log.read_text() for log in logs))

    def test_check_finds_nothing(self):
        self.assertEqual(report("check")["findings"], [])

    def test_training_lowers_the_loss(self):
        python = os.environ.get("COORD_TORCH_PYTHON", sys.executable)
        ask = [python, "-c", "import torch; assert torch.cuda.is_available()"]
        if subprocess.run(ask, capture_output=True).returncode != 0:
            self.skipTest(f"{python} has no PyTorch with CUDA")
        lines = coordctl("launch", "--", python, ROOT / "examples/train.py").splitlines()
        losses = [float(line.split("loss")[1].split()[0]) for line in lines if " loss " in line]
        self.assertLess(losses[-1], 0.8 * losses[0])


if __name__ == "__main__":
    unittest.main(verbosity=2)
