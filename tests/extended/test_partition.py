"""A network that goes silent, which takes half a minute to be sure of."""
from harness.cluster import finish
from harness.processes import read_pids, wait_until


def test_both_sides_of_a_cut_give_up(over_ssh, pids):
    script = f"touch {pids}/$$; exec sleep 600"
    launcher = over_ssh.start("launch", *over_ssh.via, "--cards", "none", "sh", "-c", script)
    read_pids(pids, 2)
    cut_off = over_ssh.network.hosts[1]
    over_ssh.network.set_plugged_in(cut_off, False)

    result = finish(launcher)
    assert result.code == 125 and "node h2: it has stopped answering" in result.cause
    wait_until(lambda: not over_ssh.files(), "the agent that was cut off has tidied up")
    over_ssh.network.set_plugged_in(cut_off, True)
    over_ssh.await_clean()
