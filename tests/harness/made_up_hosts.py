"""Made-up hosts, as `coordctl topo -o json` prints them. None was read from a real machine.

Run as a program, this prints the cluster that docs/images/topology.png shows.
"""

import itertools
import json
import uuid

GIB = 1 << 30


def host(name, model, vendor, numa_of_cards, link_between):
    """Two packages with a NUMA node each; `link_between(a, b)` gives the fields of a link."""
    cpus = ["0-47,96-143", "48-95,144-191"]
    return {
        "name": name,
        "architecture": "x86_64",
        "cpu_model": "Example CPU 9000",
        "packages": [{"id": i, "cpus": cpus[i]} for i in (0, 1)],
        "numa": [
            {"id": i, "cpus": cpus[i], "memory_bytes": 1024 * GIB, "package": i} for i in (0, 1)
        ],
        "nics": [
            {
                "name": f"ib{i}",
                "rdma_device": f"mlx5_{i}",
                "numa": i // 2,
                "bus_id": f"0000:0{i}:00.0",
            }
            for i in range(4)
        ],
        "cards": [
            {
                "index": i,
                "vendor": vendor,
                "model": model,
                "bus_id": f"0000:{0x18 + 13 * i:02x}:00.0",
                "numa": numa,
                "cpus": cpus[numa],
                "memory_bytes": 64 * GIB,
                "nearest_nic": f"ib{2 * numa + i // 2 % 2}",
                "uuid": str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{name}/{i}")),
                "serial": f"S-{name}-{i}",
                "health": "OK",
            }
            for i, numa in enumerate(numa_of_cards)
        ],
        "links": [
            {"a": a, "b": b, **link_between(a, b)}
            for a, b in itertools.combinations(range(len(numa_of_cards)), 2)
        ],
    }


def link(kind, **fields):
    return {"type": f"LINK_TYPE_{kind}", **fields}


def nvswitch(name):
    """Sixteen cards, all to all."""
    fabric = link("NVLINK", lanes=6, switched=True, megabytes_per_second=150000)
    return host(name, "Tesla V100", "VENDOR_NVIDIA", [0] * 8 + [1] * 8, lambda a, b: fabric)


def cube_mesh(name):
    """Two fully linked faces of four cards, joined at the corners."""
    doubled = {(0, 3), (1, 2), (2, 3), (0, 4), (1, 5), (4, 7), (5, 6), (6, 7)}

    def between(a, b):
        if a // 4 == b // 4 or b - a == 4:
            return link("NVLINK", lanes=2 if (a, b) in doubled else 1)
        return link("SYS")

    return host(name, "Tesla V100", "VENDOR_NVIDIA", [0] * 4 + [1] * 4, between)


def box16(name):
    """Two HCCS meshes of eight, each spread over both NUMA nodes."""
    numa = [i // 4 % 2 for i in range(16)]

    def between(a, b):
        if a // 8 == b // 8:
            return link("HCCS")
        return link("PIX" if b - a == 8 else "PHB" if numa[a] == numa[b] else "SYS")

    return host(name, "Ascend 910B", "VENDOR_ASCEND", numa, between)


def a3(name):
    """Eight boards of two chips, on a switch."""

    def between(a, b):
        return link("SIO" if a // 2 == b // 2 else "HCCS_SW")

    return host(name, "Ascend 910", "VENDOR_ASCEND", [0] * 8 + [1] * 8, between)


def illustration():
    hosts = [box16(f"npu{i:02}") for i in range(1, 25)]
    cards = hosts[6]["cards"]
    for rank, card in enumerate(cards[:8]):
        card["holder"] = f"job 42 rank {rank}"
    for rank, card in enumerate(cards[8:12]):
        card["holder"] = f"job 43 rank {rank}"
    cards[13]["unusable"] = "the driver does not answer"
    return {"nodes": hosts}


if __name__ == "__main__":
    print(json.dumps(illustration()))
