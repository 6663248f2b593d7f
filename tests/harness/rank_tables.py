"""Made-up rank tables and hccn.conf files, which agree with the stand-in cards."""
import json


def generated(client, *flags):
    return json.loads(client.ok("ranktable", "generate", *flags).out)


def entries(table):
    """Each rank's server and device."""
    return {
        int(device["rank_id"]): (server, device)
        for server in table["server_list"]
        for device in server["device"]
    }


def save_table(tmp, *servers):
    """Each server is its id, its host's number, and its cards in rank order."""
    ranks = iter(range(100))
    listed = [
        {
            "server_id": name,
            "device": [
                {
                    "device_id": str(card),
                    "device_ip": f"192.168.{host}.{100 + card}",
                    "rank_id": str(next(ranks)),
                }
                for card in cards
            ],
        }
        for name, host, cards in servers
    ]
    table = {"status": "completed", "version": "1.0", "server_list": listed[::-1], "note": "mine"}
    (tmp / "own.json").write_text(json.dumps(table, indent=1))
    return table


def save_hccn_conf(path, host, tls=0):
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        "".join(f"address_{i}=192.168.{host}.{100 + i}\ntls_enable_{i}={tls}\n" for i in range(8))
    )
