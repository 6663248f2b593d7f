"""Credentials and tokens: what each lets its holder do, and how it is renewed and ended."""
import json
import os
import pwd
import shutil
import subprocess
from datetime import datetime, timezone

import pytest
import yaml

from harness.cards import Cards
from harness.cluster import Client, Cluster, finish
from harness.faults import Clock
from harness.processes import is_alive, read_pids, wait_until

DAY = 24 * 3600
UNTIL_GO = ["sh", "-c", "echo first; until [ -e go ]; do sleep 0.05; done; echo second"]


def certificate(path):
    return yaml.safe_load(path.read_text())["certificate"]


def expiry(path):
    line = subprocess.check_output(
        ["openssl", "x509", "-noout", "-enddate"], input=certificate(path), text=True
    )
    return datetime.strptime(line, "notAfter=%b %d %H:%M:%S %Y GMT\n").replace(tzinfo=timezone.utc)


def listed(cluster, what):
    found = json.loads(cluster.ok(what, "list", "-o", "json").out)["credentials"]
    return {entry["id"]: entry for entry in found}


def events(cluster):
    return [(e["actor"], e["action"], e["subject"]) for e in cluster.json("events")["events"]]


def refusal(daemon):
    assert daemon.await_exit() == 2
    return daemon.log


@pytest.mark.root
def test_two_users_cannot_stop_read_or_become_each_other(empty_cluster, pids, tmp):
    cluster = empty_cluster.add("n1")
    pids.chmod(0o777)
    (tmp / "code").mkdir()
    (tmp / "code/private.txt").touch()
    users = {name: cluster.user(name) for name in ("daemon", "nobody")}
    jobs, ranks = {}, {}
    for name, user in users.items():
        script = f"echo output-of-{name}; touch {pids}/$$; exec sleep 300"
        words = ["--name", f"name-of-{name}", "--upload", "code", "-e", f"A=value-of-{name}"]
        jobs[name] = user.detach(*words, "sh", "-c", script, env={"TOKEN": f"secret-of-{name}"})
        [ranks[name]] = set(read_pids(pids, len(jobs))) - set(ranks.values())
        assert os.stat(f"/proc/{ranks[name]}").st_uid == pwd.getpwnam(name).pw_uid

    for name, other in [("daemon", "nobody"), ("nobody", "daemon")]:
        user, job, rank = users[name], jobs[other], ranks[other]
        for words in ["stop"], ["stop", "--force"], ["logs"], ["logs", "-f"], ["wait"]:
            result = user.run(*words, job)
            assert result.code != 0 and f"job {job} belongs to {other}" in result.err
            assert result.out == ""
        wait_until(lambda: f"output-of-{name}" in user.ok("logs", jobs[name]).out, "it has written")
        status = user.json("status", job)
        assert status["user"] == other and status["plan"]["nodes"][0]["name"] == "n1"
        assert f"-of-{other}" not in str(status) + str(user.json("jobs")) + user.ok("jobs").out
        for words in (
            ["user", "add", other, "--out", "stolen.yaml"],
            ["user", "revoke", other],
            ["user", "list"],
            ["token", "create"],
            ["nodes", "--remove", "n1"],
            ["events"],
        ):
            assert (
                f"admin may do that, and this credential is for user {name}" in user.run(*words).err
            )
        assert not (tmp / "stolen.yaml").exists()

        # Nor on the node, where their ranks run side by side.
        posing = ["-e", f"USER={other}", "-e", f"LOGNAME={other}"]
        assert user.ok("launch", *posing, "id", "-un").out == f"[0] {name}\n"
        scratch = os.readlink(f"/proc/{rank}/cwd")
        for words in (
            ["kill", "-0", rank],
            ["cat", f"/proc/{rank}/environ"],
            ["ls", f"/proc/{rank}/fd"],
            ["ls", scratch],
            ["ls", cluster.agents["n1"].state / "tasks"],
            ["ls", cluster.coordd.state / "payloads"],
            ["cat", users[other].config],
        ):
            result = user.run("launch", "sh", "-c", '"$@"', "sh", *words)
            assert result.code != 0
            assert "Permission denied" in result.err or "not permitted" in result.err, result
        assert is_alive(rank)

    users["daemon"].ok("stop", jobs["daemon"])
    cluster.ok("stop", jobs["nobody"])
    failed = users["daemon"].run("launch", "sh", "-c", "echo words-of-daemon >&2; exit 3")
    assert "words-of-daemon" in failed.cause
    last = users["nobody"].json("jobs")["jobs"][-1]
    assert "words-of" not in str(last) + str(users["nobody"].json("status", last["id"]))
    written = cluster.coordd.log + cluster.agents["n1"].log + str(cluster.json("events"))
    assert "secret-of" not in written and "value-of" not in written


def test_a_user_sees_who_is_on_a_card_but_not_what_they_run(empty_cluster, tmp):
    cards = Cards(tmp / "cards", "nvidia", f"cards=1 processes=0:{os.getpid()}")
    cluster = empty_cluster.add("n1", env=cards.env)
    [own], [seen] = (
        client.json("topo")["nodes"][0]["cards"][0]["processes"]
        for client in (cluster, cluster.user("ann"))
    )
    assert own["command"] and seen == {**own, "command": ""}


@pytest.mark.root
def test_revoking_ends_open_calls_and_outlasts_a_restart(empty_cluster, tmp):
    cluster = empty_cluster.add("n1")
    laptop, desktop = (cluster.user("nobody", file=name) for name in ("laptop", "desktop"))
    job = laptop.detach(*UNTIL_GO)
    followers = [client.start("logs", "-f", job) for client in (laptop, desktop)]
    for follower in followers:
        assert follower.stdout.readline() == b"[0] first\n"

    cluster.ok("user", "revoke", laptop.id)
    ended = finish(followers[0])
    assert ended.code == 2 and "the credential of nobody was revoked by root" in ended.err
    (tmp / "go").touch()
    assert finish(followers[1]).out == "[0] second\n"

    cluster.ok("user", "revoke", "nobody")
    cluster.coordd.kill()
    cluster.coordd.start()
    cluster.await_nodes("n1", "READY")
    assert all("was revoked" in client.run("jobs").err for client in (laptop, desktop))
    assert listed(cluster, "user")[desktop.id]["state"] == "STATE_REVOKED"
    assert events(cluster).count(("root", "revoke", "user nobody")) == 2


def test_a_credential_is_private_and_never_overwrites_a_file(empty_cluster, tmp):
    empty_cluster.ok("user", "add", "ann", "--note", "laptop", umask=0)
    assert (tmp / "ann.yaml").stat().st_mode & 0o777 == 0o600
    key = yaml.safe_load((tmp / "ann.yaml").read_text())["key"].splitlines()[1].encode()
    assert not any(key in path.read_bytes() for path in empty_cluster.coordd.state.glob("*.*"))
    assert "File exists" in empty_cluster.run("user", "add", "ann").err
    for name, message in [
        ("", "cannot name"),
        ("ann/x", "cannot name"),
        ("a,URI:b", "cannot name"),
        ("root", "add --admin"),
        (pwd.getpwuid(os.geteuid()).pw_name, "add --admin"),
    ]:
        assert message in empty_cluster.run("user", "add", "--out", "x.yaml", name).err
    notes = sorted(entry["note"] for entry in listed(empty_cluster, "user").values())
    assert notes == ["admin.yaml", "laptop"] and not (tmp / "x.yaml").exists()


def test_the_last_admin_stays_and_the_state_directory_is_a_way_back_in(empty_cluster, tmp):
    cluster = empty_cluster
    [first] = listed(cluster, "user")
    assert "would leave no admin" in cluster.run("user", "revoke", first).err
    shutil.copy(cluster.coordd.state / "admin.yaml", tmp / "leaked.yaml")
    second = cluster.user("ann", "--admin")
    second.ok("user", "revoke", first)
    assert "was revoked by ann" in cluster.run("nodes").err
    assert "would leave no admin" in second.run("user", "revoke", "ann").err

    cluster.coordd.kill()
    cluster.coordd.start()
    wait_until(lambda: cluster.run("user", "list").code == 0, "admin.yaml works again")
    assert "was revoked" in Client(tmp, tmp / "leaked.yaml").run("nodes").err


def test_tokens_expire_and_can_be_revoked(empty_cluster, tmp):
    cluster = empty_cluster
    [first] = listed(cluster, "token")
    made = json.loads(cluster.ok("token", "create", "-o", "json").out)
    (tmp / "token").write_text(made["token"])
    secret = made["token"].split(".")[1].encode()
    assert not any(secret in path.read_bytes() for path in cluster.coordd.state.glob("coord.db*"))
    (tmp / "brief").write_text(cluster.ok("token", "create", "--expires", "1s").out)
    cluster.add("n1", "--token-file", tmp / "token")
    assert (f"token {made['credential']['id']}", "join", "n1") in events(cluster)

    cluster.ok("token", "revoke", made["credential"]["id"])
    assert "token was revoked" in refusal(cluster.start_agent("a", "--token-file", tmp / "token"))
    wait_until(lambda: "expired" in cluster.ok("token", "list").out, "the token has expired")
    assert "token expired at" in refusal(cluster.start_agent("b", "--token-file", tmp / "brief"))
    cluster.add("n2")

    cluster.ok("token", "revoke", first)
    cluster.coordd.kill()
    cluster.coordd.start()
    assert "token was revoked" in refusal(cluster.start_agent("c"))
    cluster.await_nodes("n1 n2", "READY")


def test_deleting_the_join_token_replaces_it(empty_cluster, tmp):
    empty_cluster.coordd.kill()
    empty_cluster.token.rename(tmp / "old")
    empty_cluster.coordd.start()
    assert "was revoked" in refusal(empty_cluster.start_agent("a", "--token-file", tmp / "old"))
    empty_cluster.add("n1")


class Days:
    """One clock for a cluster and its clients, so that a test can let months pass."""

    def __init__(self, cluster):
        self.clock, self.cluster, self._days = Clock(cluster.directory / "clock"), cluster, 0
        cluster.coordd.kill()
        cluster.coordd.env = self.clock.env
        cluster.coordd.start()
        cluster.env.update(self.clock.env)
        cluster.add("n1", env=self.clock.env)
        self.agent = cluster.agents["n1"]

    def user(self, *words, **options):
        client = self.cluster.user(*words, **options)
        client.env.update(self.clock.env)
        return client

    def go_by(self, days):
        admin = self.cluster.coordd.state / "admin.yaml"
        before = certificate(admin)
        self._days += days
        self.clock.shift(self._days * DAY)
        wait_until(lambda: certificate(admin) != before, "coordd has renewed admin.yaml")
        wait_until(lambda: self.cluster.run("nodes").code == 0, "coordd shows its new certificate")


def test_certificates_renew_themselves_with_no_gap(tmp):
    with Cluster(tmp, "--certificate-lifetime", "12s") as cluster:
        cluster.add("n1")
        user = cluster.user("ann")
        (tmp / "link.yaml").symlink_to(user.config)
        user.env["COORD_CONFIG"] = tmp / "link.yaml"
        job = cluster.detach(*UNTIL_GO)
        follower = cluster.start("logs", "-f", job)
        files = [cluster.agents["n1"].state / "node.yaml", cluster.coordd.state / "admin.yaml"]
        last = max(map(expiry, [*files, user.config]))

        def all_have_expired():
            user.ok("jobs")
            assert cluster.ok("launch", "echo", "hello").out == "[0] hello\n"
            return datetime.now(timezone.utc) > last

        wait_until(all_have_expired, "the first certificates have expired")
        assert min(map(expiry, [*files, user.config])) > last and (tmp / "link.yaml").is_symlink()
        (tmp / "go").touch()
        result = finish(follower)
        assert (result.out, result.err) == ("[0] first\n[0] second\n", "")
        assert "disconnected" not in cluster.coordd.log and "again" not in cluster.coordd.log


def test_a_renewal_shakes_off_neither_a_revocation_nor_an_end_date(empty_cluster, tmp):
    days = Days(empty_cluster)
    ann, bob = days.user("ann"), days.user("bob", "--expires", "200d")
    shutil.copy(ann.config, tmp / "before.yaml")
    days.go_by(150)
    end = expiry(bob.config)
    for user in ann, bob:
        old = certificate(user.config)
        user.ok("jobs")
        assert certificate(user.config) != old
    assert abs((expiry(bob.config) - end).total_seconds()) <= 2

    empty_cluster.ok("user", "revoke", "ann")
    old = certificate(tmp / "before.yaml")
    for config in ann.config, tmp / "before.yaml":
        assert "was revoked" in ann.run("--config", config, "jobs").err
    assert certificate(tmp / "before.yaml") == old
    days.go_by(150)
    assert "bob.yaml: the certificate expired at" in bob.run("jobs").err


def test_a_node_whose_renewal_was_lost_goes_on_and_an_expired_one_rejoins(empty_cluster, tmp):
    days = Days(empty_cluster)
    agent, saved = days.agent, days.agent.state / "node.yaml"
    agent.kill()
    agent.arguments += ["--token-file", str(tmp / "token")]
    original = saved.read_text()
    days.go_by(150)
    for _ in range(2):  # The second time is as if it had been killed before it could save.
        saved.write_text(original)
        agent.start()
        wait_until(lambda: saved.read_text() != original, "the agent has renewed")
        empty_cluster.await_nodes("n1", "READY")
        agent.kill()
        empty_cluster.await_nodes("n1", "DISCONNECTED")

    days.go_by(400)
    agent.start()
    agent.await_log("expired at .* a token is needed to join again")
    agent.kill()
    (tmp / "token").write_text(empty_cluster.ok("token", "create").out)
    agent.start()
    empty_cluster.await_nodes("n1", "READY")
    assert "rejoin" in [action for _, action, _ in events(empty_cluster)]


def test_a_wrong_clock_is_named_and_locks_no_one_out_for_good(empty_cluster, tmp):
    user, clock = empty_cluster.user("ann"), Clock(tmp / "clock")
    for days, message in (400, "expired at"), (-2, "is from the future"):
        clock.shift(days * DAY)
        result = user.run("jobs", env={name: str(value) for name, value in clock.env.items()})
        assert message in result.err and "if this host's clock is right" in result.err

    clock.shift(0)
    empty_cluster.coordd.kill()
    empty_cluster.coordd.env = clock.env
    empty_cluster.coordd.start()
    empty_cluster.add("n1")
    clock.shift(400 * DAY)
    wait_until(lambda: "the clock of this host or of" in user.run("jobs").err, "it is refused")
    clock.shift(0)
    wait_until(lambda: user.run("jobs").code == 0, "the user is let in again")
    wait_until(lambda: empty_cluster.run("launch", "true").code == 0, "jobs run again")


@pytest.mark.root
def test_a_file_of_another_owner_is_not_replaced(empty_cluster):
    days = Days(empty_cluster)
    user = days.user("ann")
    shutil.chown(user.config, "nobody")
    before = user.config.read_text()
    days.go_by(300)
    assert "cannot be renewed" in user.ok("jobs").err and user.config.read_text() == before


def test_files_of_a_later_format_are_refused_and_left_alone(empty_cluster):
    cluster = empty_cluster.add("n1")
    user, agent = cluster.user("ann"), cluster.agents["n1"]
    agent.kill()

    def refused_by_agent():
        agent.start()
        return refusal(agent).splitlines()[-1]

    for path, current, later, attempt in [
        (user.config, "format: 1\n", "new: key\nformat: 2\n", lambda: user.run("jobs").err),
        (agent.state / "node.yaml", "format: 1\n", "format: 2\n", refused_by_agent),
        (agent.state / "tasks.format", "1\n", "2\n", refused_by_agent),
    ]:
        text = path.read_text()
        path.write_text(text.replace(current, later))
        assert "has format '2', and this version of coord reads up to 1" in attempt()
        assert path.read_text() == text.replace(current, later)
        path.write_text(text.replace(current, ""))
    (agent.state / "tasks.format").unlink()
    agent.start()
    cluster.await_nodes("n1", "READY")
    user.ok("jobs")
