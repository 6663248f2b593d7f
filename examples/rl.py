#!/usr/bin/env python3
"""A toy reinforcement-learning job with the stages of a real one, and the profiler on.

    coordctl launch --ranks-per-node 4 -- python3 examples/rl.py --straggler 2
    coordctl timeline --job JOB --html timeline.html

A small policy learns by PPO to count upwards. Each rank generates with a whole copy of it, and
trains a copy that FSDP shards. The stages carry verl's marker names. It needs PyTorch 2.6 or later.
"""
import argparse
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.profiler import profile, record_function

VOCABULARY = 16
WIDTH = 128
LENGTH = 24
MICRO_BATCH = 32  # Sequences.
MICRO_BATCHES = 4


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Runs a toy RL job under the profiler.")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--traces", type=Path, default=Path("traces"), help="where they go")
    parser.add_argument("--straggler", type=int, metavar="RANK", help="one that generates slowly")
    parser.add_argument("--delay", type=float, default=0.3, help="the straggler's, in seconds")
    return parser.parse_args()


def make_policy(device: torch.device) -> nn.Sequential:
    torch.manual_seed(0)
    blocks = [nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU()) for _ in range(2)]
    layers = [nn.Embedding(VOCABULARY, WIDTH), *blocks, nn.Linear(WIDTH, VOCABULARY)]
    return nn.Sequential(*layers).to(device)


def shard(policy: nn.Sequential, device: torch.device) -> nn.Sequential:
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for block in list(policy)[1:-1]:
        fully_shard(block, mesh=mesh)
    fully_shard(policy, mesh=mesh, reshard_after_forward=True)
    return policy


def generate(policy: nn.Module, device: torch.device) -> torch.Tensor:
    tokens = [torch.randint(VOCABULARY, (MICRO_BATCH * MICRO_BATCHES,), device=device)]
    with torch.no_grad():
        for _ in range(LENGTH):
            tokens.append(torch.multinomial(policy(tokens[-1]).softmax(-1), 1).squeeze(1))
    return torch.stack(tokens, dim=1)


def log_probs(policy: nn.Module, sequences: torch.Tensor) -> torch.Tensor:
    """Of each token but the first."""
    every = policy(sequences[:, :-1].flatten()).log_softmax(-1)
    return every.gather(1, sequences[:, 1:].reshape(-1, 1)).view(-1, LENGTH)


def score(policy: nn.Module, sequences: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        return torch.cat([log_probs(policy, part) for part in sequences.split(MICRO_BATCH)])


def update(
    actor: nn.Module, sequences: torch.Tensor, old: torch.Tensor, advantages: torch.Tensor
) -> None:
    """Adds up the gradients of PPO's clipped objective."""
    for part, before, advantage in zip(
        sequences.split(MICRO_BATCH), old.split(MICRO_BATCH), advantages.split(MICRO_BATCH)
    ):
        ratio = (log_probs(actor, part) - before).exp()
        gain = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
        (-gain.mean() / MICRO_BATCHES).backward()


def main() -> None:
    arguments = parse_arguments()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    rank = dist.get_rank()

    rollout = make_policy(device)
    actor, reference = shard(make_policy(device), device), shard(make_policy(device), device)
    optimizer = torch.optim.Adam(actor.parameters(), lr=0.01)
    torch.manual_seed(rank)

    with profile() as profiler:
        for step in range(1, arguments.steps + 1):
            dist.barrier()
            with record_function("generate_sequences"):
                sequences = generate(rollout, device)
                if rank == arguments.straggler:
                    time.sleep(arguments.delay)
            dist.barrier()  # As a driver that gathers every rank's sequences would.

            with record_function("compute_log_prob"):
                old = score(actor, sequences)
            with record_function("compute_ref_log_prob"):
                divergence = old - score(reference, sequences)
            rewards = (sequences[:, 1:] == (sequences[:, :-1] + 1) % VOCABULARY).float()
            with record_function("update_actor"):
                update(actor, sequences, old, rewards - rewards.mean() - 0.01 * divergence)
                optimizer.step()
                optimizer.zero_grad()

            whole = StateDictOptions(full_state_dict=True)
            rollout.load_state_dict(get_model_state_dict(actor, options=whole))
            if rank == 0:
                print(f"step {step}  reward {rewards.mean().item():.3f}")

    arguments.traces.mkdir(parents=True, exist_ok=True)
    profiler.export_chrome_trace(str(arguments.traces / f"rank{rank}.json.gz"))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
