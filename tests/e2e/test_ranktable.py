"""coordctl ranktable on saved files. Its live tables are tested in test_ascend.py."""
import json

import pytest

from harness.processes import ROOT
from harness.rank_tables import entries, generated, save_hccn_conf, save_table

SAMPLES = ROOT.parent / "shared/data/ascend"


def test_generate_from_saved_files(local, tmp):
    save_hccn_conf(tmp / "b/hccn.conf", 2)
    save_hccn_conf(tmp / "first.conf", 1)
    generate = ["ranktable", "generate", "--hccn-conf"]
    text = local.ok(*generate, "10.0.0.2=b/hccn.conf", "first.conf", "--cards", "4-7").out
    (tmp / "own.json").write_text(text)
    table = json.loads(text)
    assert [server["server_id"] for server in table["server_list"]] == ["10.0.0.2", "first"]
    assert local.ok("ranktable", "validate", "--chip", "910a", "own.json").out == (
        "own.json: valid: version 1.0, 8 devices on 2 servers\n"
    )

    save_hccn_conf(tmp / "tls.conf", 3, tls=1)
    (tmp / "empty.conf").touch()
    for words, code, why in [
        (["first.conf", "tls.conf"], 1, "tls card 0 has TLS on, but first card 0 has it off"),
        (["first.conf", "again=first.conf"], 1, "is also that of first card 0"),
        (["first.conf", "--cards", "7-8"], 1, "first has cards 0-7, not all of 7-8"),
        (["first.conf", "--cards", "0-2", "--chip", "910A"], 1, "a 910A server takes"),
        (["empty.conf"], 2, "no address_N line"),
        (["own.json"], 2, "own.json: line 1"),
    ]:
        result = local.run(*generate, *words)
        assert (result.code, result.out) == (code, "") and why in result.err, result


def test_validate_reports_every_problem_with_its_place(local, tmp):
    save_table(tmp, ("a", 1, [0]), ("b", 1, [0, 1]))
    text = local.run("ranktable", "validate", "own.json")
    assert (text.code, text.out.splitlines()) == (
        1,
        [
            "own.json:25:19: error: server 'a' card 0: device_ip 192.168.1.100 is also that of"
            " server 'b' card 0 on line 10",
            "own.json:21:17: warning: server 'a' has 1 card and server 'b' has 2; 910A servers"
            " need equally many",
            "own.json: invalid: 1 error",
        ],
    )
    as_json = local.run("ranktable", "validate", "-o", "json", "own.json")
    report = json.loads(as_json.out)
    assert (as_json.code, report["valid"], report["form"], report["devices"]) == (
        1,
        False,
        "1.0",
        3,
    )
    assert [(error["line"], error["column"]) for error in report["errors"]] == [(25, 19)]
    assert local.run("ranktable", "validate", "absent.json").code == 2
    assert local.run("ranktable", "generate").code == 2
    assert "ranktable validate" in local.ok("ranktable", "--help").out


def test_validate_lists_only_so_many_problems_and_counts_the_rest(local, tmp):
    server = {"server_id": "a", "device": [{}] * 6000}
    table = {"status": "completed", "version": "1.0", "server_list": [server]}
    (tmp / "own.json").write_text(json.dumps(table))
    lines = local.run("ranktable", "validate", "own.json").out.splitlines()
    assert lines[10_000:] == ["and 2000 more errors", "own.json: invalid: 12000 errors"]
    report = json.loads(local.run("ranktable", "validate", "-o", "json", "own.json").out)
    assert (len(report["errors"]), report["error_count"]) == (10_000, 12_000)


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs the real samples in ../shared/data")
def test_real_samples(local):
    tables = sorted((SAMPLES / "ranktable").glob("*.json"))
    assert len(tables) >= 7
    for path in tables:
        assert local.run("ranktable", "validate", path).code == path.name.startswith("bad_"), path
    table = generated(local, "--hccn-conf", SAMPLES / "hccn/hccn_16p.conf")
    assert [entries(table)[rank][1]["device_ip"] for rank in (1, 10, 15)] == [
        "127.0.0.114",
        "127.0.0.82",
        "127.0.0.94",
    ]
