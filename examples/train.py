#!/usr/bin/env python3
"""Trains a small character-level language model, data-parallel, on Python's reference manual.

    coordctl launch --ranks-per-node 4 -- python3 examples/train.py

It needs no download. Every step uses the same global batch however many ranks share it, so the
loss does not depend on their number; run it without a launcher to compare.
"""
import argparse
import os
from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch.distributed as dist
from torch import nn

CONTEXT = 8
ALPHABET = 128


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Trains a small language model.")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch", type=int, default=256, help="over all ranks")
    parser.add_argument("--checkpoint", type=Path, help="resume from this file, and save to it")
    return parser.parse_args()


def make_model() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Embedding(ALPHABET, 16),
        nn.Flatten(),
        nn.Linear(CONTEXT * 16, 128),
        nn.Tanh(),
        nn.Linear(128, ALPHABET),
    )


def save_atomically(state: object, path: Path) -> None:
    """A job may be stopped at any moment, and must not leave half a checkpoint."""
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    torch.save(state, draft)
    draft.replace(path)


def main() -> None:
    arguments = parse_arguments()
    rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)

    text = "".join(topics[name] for name in sorted(topics)).encode("ascii", "replace")
    windows = torch.tensor(list(text)).unfold(0, CONTEXT + 1, 1)
    model = make_model().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9)
    done = 0
    if arguments.checkpoint and arguments.checkpoint.exists():
        done, weights, momentum = torch.load(arguments.checkpoint, map_location=device)
        model.load_state_dict(weights)
        optimizer.load_state_dict(momentum)

    parallel = model
    if world > 1:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        parallel = nn.parallel.DistributedDataParallel(model)

    for step in range(done + 1, arguments.steps + 1):
        generator = torch.Generator().manual_seed(step)
        picks = torch.randint(len(windows), (arguments.batch,), generator=generator)
        batch = windows[picks[rank::world]].to(device)
        # Gradients are averaged over ranks, so this weighs every example alike even if the batch
        # does not divide evenly.
        loss = nn.functional.cross_entropy(parallel(batch[:, :-1]), batch[:, -1], reduction="sum")
        loss = loss * world / arguments.batch
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        if step == 1 or step % 20 == 0 or step == arguments.steps:
            total = loss.detach()
            if world > 1:
                dist.all_reduce(total)
            if rank == 0:
                print(f"step {step:4d}  loss {total.item() / world:.6f}  ranks {world}")
                if arguments.checkpoint:
                    state = (step, model.state_dict(), optimizer.state_dict())
                    save_atomically(state, arguments.checkpoint)

    if world > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
