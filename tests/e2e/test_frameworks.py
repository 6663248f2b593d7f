"""What each contract gives. tests/extended runs the real frameworks."""
import json

from harness.processes import PYTHON, is_alive, read_pids

FOUR = ["--nodes", 2, "--ranks-per-node", 2]


def test_tensorflow_workers_each_have_a_port_they_can_listen_on(cluster):
    script = """if True:
        import json, os, socket
        config = json.loads(os.environ["TF_CONFIG"])
        host, port = config["cluster"]["worker"][config["task"]["index"]].split(":")
        socket.create_server((host, int(port)))
        print(os.environ["TF_CONFIG"])"""
    # More than an agent keeps reserved.
    ranks = cluster.ok(
        "launch",
        "--nodes",
        2,
        "--ranks-per-node",
        20,
        "--framework",
        "tensorflow",
        PYTHON,
        "-S",
        "-c",
        script,
    ).by_rank()
    configs = [json.loads(ranks[rank][0]) for rank in range(40)]
    assert [config["task"] for config in configs] == [
        {"type": "worker", "index": i} for i in range(40)
    ]
    assert len({worker for config in configs for worker in config["cluster"]["worker"]}) == 40


def test_jax_learns_its_place(cluster):
    env = cluster.ok("launch", *FOUR, "--framework", "jax", "env").environments()[2]
    assert [env[f"OMPI_COMM_WORLD_{name}"] for name in ("SIZE", "RANK", "LOCAL_RANK")] == [
        "4",
        "2",
        "0",
    ]
    host, port = env["JAX_COORDINATOR_ADDRESS"].split(":")
    assert host == env["MASTER_ADDR"] and port != env["MASTER_PORT"]


def test_mindspores_scheduler_is_extra_and_is_not_waited_for(cluster, pids):
    script = f"""echo $MS_ROLE $MS_WORKER_NUM $MS_NODE_ID
        [ $MS_ROLE = MS_SCHED ] && touch {pids}/$$ && exec sleep 300
        until [ $(ls {pids}) ]; do sleep 0.01; done"""
    result = cluster.ok("launch", *FOUR, "--framework", "mindspore", "sh", "-c", script)
    assert result.by_rank() == {
        4: ["MS_SCHED 4"],
        **{rank: [f"MS_WORKER 4 {rank}"] for rank in range(4)},
    }
    assert not is_alive(read_pids(pids, 1)[0])
    assert "4 (scheduler)" in cluster.ok("status", 1).out


def test_a_service_that_fails_fails_the_job(cluster):
    script = "[ $MS_ROLE = MS_SCHED ] && exit 6; exec sleep 300"
    assert cluster.run("launch", *FOUR, "--framework", "mindspore", "sh", "-c", script).code == 6


def test_what_cannot_work_is_refused(local):
    for flags, code, message in [
        (["ray"], 127, "needs the program ray on PATH"),
        (["ray", "--ranks-per-node", 2], 125, "one rank on each node"),
        (["jax,tensorflow"], 125, "only mpi can be added"),
        (["caffe"], 125, "'caffe' is not one of torch, mpi"),
    ]:
        result = local.run("launch", "--framework", *flags, "true")
        assert result.code == code and message in result.err
