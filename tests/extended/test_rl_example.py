"""examples/rl.py across namespace hosts. COORD_TORCH_PYTHON has a recent PyTorch."""
import os

from harness.processes import ROOT

STAGES = ["generate_sequences", "compute_log_prob", "compute_ref_log_prob", "update_actor"]


def test_the_timeline_finds_the_planted_straggler(four_hosts, tmp):
    (tmp / "job").mkdir()
    example = [os.environ["COORD_TORCH_PYTHON"], ROOT / "examples/rl.py"]
    shape = ["--nodes", 2, "--ranks-per-node", 2, "--cards", "none", "--chdir", tmp / "job"]
    four_hosts.ok("launch", *shape, *example, "--steps", 2, "--straggler", 2, "--delay", 2)
    report = four_hosts.json("timeline", "--job", 1)

    assert (report["framework"], report["backend"], report["notes"]) == ("verl", "FSDP2", [])
    places = [(rank["host"], rank["rank"]) for rank in report["ranks"]]
    assert places == [("h1", 0), ("h1", 1), ("h2", 2), ("h2", 3)]
    for rank in report["ranks"]:
        assert [task["name"] for task in rank["tasks"]] == 2 * STAGES
        passes = "".join(batch["kind"][0] for batch in rank["micro_batches"])
        assert passes == 2 * (8 * "F" + 4 * "FB")
    straggler = report["stages"][0]["straggler"]
    assert (straggler["host"], straggler["rank"], straggler["runs"]) == ("h2", 2, 2)
