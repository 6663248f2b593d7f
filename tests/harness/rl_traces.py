"""Made-up PyTorch traces of an RL job under FSDP, with verl's marker names."""
import json

MS = 1_000_000
BASE = 1_798_746_264_000_000_000
FORWARD, BACKWARD = "FullyShardedDataParallel.forward", "autograd::engine::evaluate_function: Mm"


def step_spans(start, late, micro_batches):
    """Names, starts and durations within one second. Generation takes 100 ms, or 400 if late."""
    yield "generate_sequences", start, (400 if late else 100) * MS
    pitch = 100 * MS // micro_batches
    for stage, at in ("compute_log_prob", 410), ("compute_ref_log_prob", 520):
        yield stage, start + at * MS, 100 * MS
        for i in range(micro_batches):
            yield FORWARD, start + at * MS + i * pitch + 1000, pitch * 8 // 10
    yield "update_actor", start + 630 * MS, 300 * MS
    for i in range(micro_batches):
        yield FORWARD, start + 630 * MS + 3 * i * pitch + 1000, pitch * 8 // 10
        yield BACKWARD, start + 630 * MS + (3 * i + 1) * pitch, pitch * 18 // 10


def rl_spans(late=False, steps=2, micro_batches=2):
    return [
        span for step in range(steps) for span in step_spans(step * 1000 * MS, late, micro_batches)
    ]


def write_trace(path, spans, rank, host=None, base=BASE):
    def microseconds(ns):
        return f"{ns // 1000}.{ns % 1000:03}"

    events = ",\n".join(
        f'{{"ph":"X","cat":"user_annotation","name":{json.dumps(name)},"pid":{100 + rank},'
        f'"tid":1,"ts":{microseconds(start)},"dur":{microseconds(duration)}}}'
        for name, start, duration in spans
    )
    head = {"distributedInfo": {"rank": rank}, "baseTimeNanoseconds": base}
    if host:
        head["host_name"] = host
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'{json.dumps(head)[:-1]}, "traceEvents": [\n{events}\n]}}')
    return path


def write_job(folder, hosts, ranks_per_host, straggler=None, **shape):
    for rank in range(hosts * ranks_per_host):
        spans = rl_spans(rank == straggler, **shape)
        write_trace(folder / f"{rank}.json", spans, rank, f"gpu{rank // ranks_per_host + 1}")
    return folder
