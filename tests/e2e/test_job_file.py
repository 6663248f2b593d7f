"""launch -f: a job file's keys, its variables, and its setup scripts."""
import json
import os
import platform
import pwd
import re
import signal
import subprocess
import textwrap

import jsonschema
import pytest
import yaml

from harness.cards import Cards
from harness.cluster import Cluster, finish
from harness.processes import PYTHON, ROOT, is_alive, read_pids, wait_until

SCHEMA = ROOT / "docs/job.schema.json"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def schema_errors(text):
    validator = jsonschema.Draft7Validator(json.loads(SCHEMA.read_text()))
    return [error.message for error in validator.iter_errors(yaml.safe_load(text))]


def job_file(path, text):
    """Every file that these tests expect to work must also satisfy the schema."""
    assert schema_errors(write(path, text).read_text()) == []
    return path


def variables(client, file, *flags, **options):
    return client.ok("launch", "-f", file, *flags, "/usr/bin/env", **options).environments()


def test_the_schema_is_current_and_has_every_flag(local):
    printed = local.ok("launch", "--file-schema").out
    assert printed == SCHEMA.read_text(), f"run: coordctl launch --file-schema > {SCHEMA}"
    jsonschema.Draft7Validator.check_schema(json.loads(printed))
    flags = re.findall(r"^  (?:-\w,)?--([\w-]+)", local.ok("launch", "--help").out, re.MULTILINE)
    keys = set(json.loads(printed)["properties"])
    assert set(flags) - keys == {"help", "file", "file-schema"}
    assert keys - set(flags) == {"command", "include", "setup"}


def test_the_schema_accepts_the_examples_and_the_manual():
    texts = [path.read_text() for path in (ROOT / "examples").rglob("*.yaml")]
    texts += re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/job-file.md").read_text(), re.DOTALL)
    assert len(texts) > 5 and [schema_errors(text) for text in texts] == [[]] * len(texts)


@pytest.mark.parametrize(
    "text",
    ["nodez: 2", "wait: 3", "nodes: [1]", "env: {A: {prepand: x}}", "env: [{when: {arch: arm}}]"],
)
def test_the_schema_and_coordctl_both_refuse(local, tmp, text):
    assert schema_errors(text)
    result = local.run("launch", "-f", write(tmp / "job.yaml", text).name, "true")
    assert result.code == 125 and "job.yaml:1: " in result.err


def test_a_file_runs_from_anywhere_and_flags_win(either, tmp):
    file = job_file(
        tmp / "project/job.yaml",
        """
        ranks-per-node: 2
        no-prefix: true
        output: text
        log: out.log
        command: [sh, -c, 'echo "$RANK $A $B $PWD"']
        env: {A: file, B: file}
        """,
    )
    here = tmp / "project"
    lines = either.ok("launch", "-f", file).out.splitlines()
    assert sorted(lines) == [f"0 file file {here}", f"1 file file {here}"]
    assert (here / "out.log").read_text().count("file file") == 2

    flags = ["-e", "B=flag", "--ranks-per-node", 1, "--no-prefix=false"]
    assert either.ok("launch", *flags, "-f", file).out == f"[0] 0 file flag {here}\n"
    assert either.ok("launch", "-f", file, *flags, "pwd").out == f"[0] {tmp}\n"
    plan = json.loads(either.ok("-o", "json", "launch", "-f", file, "--dry-run").out)
    assert plan["job"]["world_size"] == 2


def test_each_rank_gets_its_own_values(cluster, tmp):
    file = job_file(
        tmp / "job.yaml",
        """
        hosts: [n2, n1]
        ranks-per-node: 2
        env:
          PLACE: ${rank}/${world_size} ${local_rank}/${local_world_size} ${node_rank}/${nodes}
          WHERE: ${node} ${arch} ${vendor} ${job_id} ${COORD_NODE} ${USER}
          PYTHONPATH: {prepend: [lib, ~/lib], append: /last}
          GONE: {unset: true}
        """,
    )
    env = variables(cluster, file, env={"PYTHONPATH": "/mine", "GONE": "1"})[3]
    account = pwd.getpwuid(os.geteuid())
    assert env["PLACE"] == "3/4 1/2 1/2"
    assert env["WHERE"] == f"n1 {platform.machine()} none 1 n1 {account.pw_name}"
    assert env["PYTHONPATH"] == f"{tmp}/lib:{account.pw_dir}/lib:/mine:/last"
    assert "GONE" not in env


def test_each_node_takes_the_first_alternative_that_holds_there(empty_cluster, tmp):
    cluster = empty_cluster.add("a b").add("npu", env=Cards(tmp / "npus", "ascend").env)
    write(tmp / "has-a", "")
    write(tmp / "has-npu", "")
    file = job_file(
        tmp / "job.yaml",
        f"""
        hosts: a,b,npu
        cards: none
        env:
          choose:
            - when: {{vendor: [ascend, nvidia]}}
              TOOK: vendor
            - when: {{exists: "has-${{node}}", arch: {platform.machine()}}}
              TOOK: file
            - when: {{arch: s390x}}
              TOOK: arch
            - TOOK: nothing
        """,
    )
    ranks = variables(cluster, file)
    assert [ranks[rank]["TOOK"] for rank in range(3)] == ["file", "nothing", "vendor"]


def test_setup_runs_once_a_node_and_loses_to_generated_and_explicit_variables(cluster, tmp):
    write(tmp / "bin/tool", "#!/bin/sh\nexec env\n").chmod(0o755)
    write(tmp / "first.sh", "echo noise; exec 3>&1; cat; greet() { export GREETING=$1; }")
    write(
        tmp / "second one.sh",
        f"""
        echo $COORD_NODE >> {tmp}/runs; greet "$1"; cd /; unset DROPPED
        export PATH={tmp}/bin:$PATH RANK=9 WORLD_SIZE=9 MINE=setup FLAG=setup FILE=setup-$FILE
        export OMP_NUM_THREADS=7 LIST=/setup
        """,
    )
    file = job_file(
        tmp / "job.yaml",
        """
        nodes: 2
        ranks-per-node: 2
        command: tool
        setup:
          - source first.sh
          - [second one.sh, "it's $$(hi); ${node}"]
          - {source: missing.sh, when: {exists: missing.sh}}
        env:
          FILE: file
          FLAG: {append: /file}
          LIST: {prepend: /file}
        """,
    )
    result = cluster.ok("launch", "-f", file, "-e", "FLAG=flag", env={"MINE": "1", "DROPPED": "1"})
    env = result.environments()[3]
    expected = {
        **{"RANK": "3", "WORLD_SIZE": "4", "FLAG": "flag", "FILE": "file", "LIST": "/file:/setup"},
        **{"MINE": "setup", "OMP_NUM_THREADS": "7", "GREETING": "it's $(hi); n2", "PWD": str(tmp)},
    }
    assert {name: env[name] for name in expected} == expected and "DROPPED" not in env
    assert sorted((tmp / "runs").read_text().split()) == ["n1", "n2"]
    assert "noise" not in result.out + result.err


def test_site_packages_is_that_of_the_python_that_the_job_gets(local, tmp):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", tmp / "venv"], check=True)
    expected = str(next(tmp.glob("venv/lib/python*/site-packages")))
    wanted = "env:\n  SITE: ${site_packages}\n"
    activated = job_file(tmp / "activated.yaml", "setup: venv/bin/activate\n" + wanted)
    assert variables(local, activated)[0]["SITE"] == expected
    on_path = job_file(
        tmp / "path.yaml", wanted.replace("\n", "\n  PATH: {prepend: venv/bin}\n", 1)
    )
    assert variables(local, on_path)[0]["SITE"] == expected
    later = job_file(tmp / "later.yaml", f"{wanted}  PATH: {tmp}/venv/bin:/usr/bin\n")
    seen = variables(local, later)[0]
    assert seen["SITE"] != expected and seen["PATH"] == f"{tmp}/venv/bin:/usr/bin"

    plain = job_file(tmp / "plain.yaml", wanted)
    command = ["venv/bin/python", "-c", "import os; print(os.environ['SITE'])"]
    assert local.ok("launch", "-f", plain, *command).out == f"[0] {expected}\n"
    result = local.run("launch", "-f", "plain.yaml", "-e", "PATH=/none", "/bin/true")
    assert "plain.yaml:2: cannot tell ${site_packages}: 'python3' was not found" in result.cause


def test_paths_into_the_upload_lead_to_the_nodes_copy(cluster, tmp):
    write(tmp / "project/code/env.sh", "export SOURCED=${BASH_SOURCE[0]}")
    write(tmp / "project/code/run/here", "")
    file = job_file(
        tmp / "project/job.yaml",
        """
        upload: code
        chdir: code/run
        setup: code/env.sh
        env:
          LIST: {append: [./code/lib, code2, ../shared]}
        """,
    )
    env = variables(cluster, file)[0]
    copy = env["PWD"].removesuffix("/run")
    assert copy.startswith(f"{tmp}/work/") and env["SOURCED"] == f"{copy}/env.sh"
    assert env["LIST"] == f"{copy}/lib:{tmp}/project/code2:{tmp}/shared"


@pytest.mark.parametrize(
    "script, how",
    [
        ("return 3", "failed with status 3"),
        ("set -e; false; true", "failed with status 1"),
        ("exit 0", "ended the shell that sourced it"),
        ("kill -KILL $$", "was killed by signal 9"),
    ],
)
def test_a_failing_script_is_named_with_its_node_and_output(cluster, tmp, script, how):
    write(tmp / "good.sh", "")
    write(tmp / "bad.sh", f"[ $COORD_NODE = n2 ] || sleep 300\necho no toolkit here\n{script}")
    job_file(tmp / "job.yaml", "nodes: 2\nsetup:\n- good.sh\n- bad.sh\n- good.sh")
    result = cluster.run("launch", "-f", "job.yaml", "touch", "ran")
    assert result.code == 125 and not (tmp / "ran").exists()
    assert f"node n2: job.yaml:4: the setup script '{tmp}/bad.sh' {how}" in result.cause
    assert result.cause.endswith("    no toolkit here\n")


def test_a_script_with_windows_line_endings_is_an_error(local, tmp):
    (tmp / "env.sh").write_bytes(b"export DATA=/data\r\n")
    result = local.run("launch", "-f", job_file(tmp / "job.yaml", "setup: env.sh"), "true")
    assert result.code == 125 and "DATA; save its scripts with Unix line endings" in result.cause


def slow_setup(tmp, pids):
    """It never ends, is deaf to TERM, and leaves a daemon."""
    write(
        tmp / "slow.sh",
        f"""
        trap '' TERM INT
        (true &); (setsid sh -c 'touch {pids}/$$; exec sleep 300' &)
        touch {pids}/$$; while :; do echo waiting; sleep 0.01; done
        """,
    )
    return job_file(tmp / "job.yaml", "setup: slow.sh\ngrace: 10m\ncommand: touch ran")


@pytest.mark.parametrize("how, status", [("interrupt", 130), ("stop", 143)])
def test_a_slow_setup_is_stopped_at_once(either, tmp, pids, how, status):
    launch = either.start("launch", "-f", slow_setup(tmp, pids))
    started = read_pids(pids, 2)
    assert either.state(1) == "STARTING"
    launch.send_signal(signal.SIGINT) if how == "interrupt" else either.ok("stop", 1)
    assert finish(launch, seconds=30).code == status
    assert not any(map(is_alive, started)) and not (tmp / "ran").exists()


def test_a_slow_setup_ends_with_a_killed_coordctl(local, tmp, pids):
    launch = local.start("launch", "-f", slow_setup(tmp, pids))
    started = read_pids(pids, 2)
    launch.kill()
    wait_until(lambda: not any(map(is_alive, started)), "the setup is gone", seconds=20)


def test_a_daemon_from_setup_lives_as_long_as_the_job(either, tmp, pids):
    write(
        tmp / "daemon.sh",
        f"(true &); sleep 0.5; (sleep 300 & touch {pids}/$!)",  # The first must not end the job.
    )
    file = job_file(tmp / "job.yaml", "setup: daemon.sh")
    either.ok("launch", "-f", file, "sh", "-c", f"kill -0 $(ls {pids})")
    assert not any(map(is_alive, read_pids(pids, 1)))


@pytest.mark.root
def test_scripts_and_file_tests_have_only_the_users_rights(tmp):
    write(tmp / "private/env.sh", "").parent.chmod(0o700)
    write(tmp / "who.sh", "echo hi > /dev/stderr && export WHO=$(id -un)")
    file = job_file(
        tmp / "job.yaml", "setup: who.sh\nenv: {when: {exists: private/env.sh}, SAW: 1}"
    )
    with Cluster(tmp, "--admin-user", "nobody") as cluster:
        env = variables(cluster.add("n1"), file)[0]
        assert env["WHO"] == "nobody" and "SAW" not in env
        result = cluster.run("launch", "-f", write(file, "setup: private/env.sh"), "true")
        assert f"cannot read the setup script '{tmp}/private/env.sh': Permission" in result.cause


def test_reports_say_what_the_node_decides_and_keep_secrets(cluster, tmp):
    file = job_file(
        tmp / "job.yaml",
        """
        ranks-per-node: 2
        env:
          - PLAIN: 1
            LOG: rank-${rank}.log
            URL: https://${TOKEN}@${node}
            AGAIN: ${URL}/x
            LIST: {prepend: /a}
          - {when: {vendor: none}, CPU: 1}
          - {when: {exists: /}, MAYBE: 1}
          - KEY
          - HEADER=key ${KEY}
        """,
    )
    secrets = {"TOKEN": "hunter1", "KEY": "hunter2", "LIST": "/hunter3"}
    env = variables(cluster, file, env=secrets)[0]
    assert (env["AGAIN"], env["HEADER"]) == ("https://hunter1@n1/x", "key hunter2")

    plan, status = ["launch", "-f", file, "--dry-run", "true"], ["status", 1]
    shown = [
        cluster.ok(*form, *words, env=secrets).out
        for words in (plan, status)
        for form in ([], ["-o", "json"])
    ]
    assert all("${TOKEN}" in text and "hunter" not in text for text in shown)
    assert {
        "PLAIN=1",
        "CPU=1",
        "LOG=rank-1.log",
        "KEY=(hidden)",
        "AGAIN=https://${TOKEN}@n1/x (completed on the node)",
        "LIST=/a:${LIST} (completed on the node)",
        "MAYBE=(decided on the node)",
    } <= set(re.findall(r"explicit +(.*)", shown[0]))
    assert "PLAIN=1" in shown[2] and "  if / exists:\n    set MAYBE=1\n" in shown[2]

    result = cluster.run("launch", "-f", write(file, "setup: /${TOKEN}.sh"), "true", env=secrets)
    assert "'/${TOKEN}.sh': No such file" in result.cause and "hunter" not in result.err


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_missing_variable_is_an_error(local, tmp, flags):
    job_file(tmp / "job.yaml", "env:\n  DATA: ${SCRATCH}/data")
    result = local.run("launch", "-f", "job.yaml", *flags, "true")
    assert result.code == 125 and "job.yaml:2: SCRATCH is not set" in result.cause


def test_profiles_are_found_beside_the_file_and_in_the_users_configuration(local, tmp):
    job_file(tmp / "home/.config/coord/profiles/site.yaml", "env: {L: {append: lib}, WHO: site}")
    job_file(tmp / "a/profiles/team.yaml", "include: site\nranks-per-node: 3\nenv: {WHO: team}")
    file = job_file(tmp / "a/job.yaml", "ranks-per-node: 2\ninclude: [team, site]")
    ranks = variables(local, file)
    assert len(ranks) == 2 and ranks[0]["WHO"] == "team"
    assert ranks[0]["L"] == f"{tmp}/home/.config/coord/profiles/lib"


def test_setup_sees_values_that_are_built_from_others(local, tmp):
    write(tmp / "kit/env.sh", "export FOUND=$KIT/lib MORE=$MORE:script")
    text = """
        setup: ${KIT:-/nowhere}/env.sh
        env:
          KIT: ${BASE}/kit
          MORE: ${MORE}:file
          LOG: ${FOUND}/${rank}
        """
    caller = {"BASE": str(tmp), "MORE": "caller"}
    env = variables(local, job_file(tmp / "job.yaml", text), env=caller)[0]
    assert (env["LOG"], env["MORE"]) == (f"{tmp}/kit/lib/0", "caller:script:file")


def test_an_interface_that_setup_excludes_is_not_also_included(local, tmp):
    write(tmp / "env.sh", "export OMPI_MCA_btl_tcp_if_exclude=docker0")
    env = variables(
        local, job_file(tmp / "job.yaml", "setup: ./env.sh"), "--framework", "mpi", "--mpi-optional"
    )[0]
    assert "OMPI_MCA_btl_tcp_if_exclude" in env and "OMPI_MCA_btl_tcp_if_include" not in env


def test_a_value_built_from_a_secret_is_in_no_message(local, tmp):
    job_file(tmp / "job.yaml", 'env: {HCCL_CONNECT_TIMEOUT: "${TOKEN}"}')
    env = {**Cards(tmp / "cards", "ascend", "cards=1").env, "TOKEN": "hunter2"}
    result = local.run("launch", "-f", "job.yaml", "true", env=env)
    assert "out of range" in result.cause and "hunter2" not in result.err
