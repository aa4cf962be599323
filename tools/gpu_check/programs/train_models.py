"""Trains several models under the shim, and appends a line of JSON about each to a file."""

from __future__ import annotations

import argparse
import ctypes
import json
import statistics
import traceback

import torch
import torchvision
from train import Job

SHIM = ctypes.CDLL(None)


def step(job: Job) -> torch.Tensor:
    loss = job.step()
    SHIM.cudnntrace_step()
    return loss


def start(name: str, args: argparse.Namespace) -> Job:
    is_video = name in torchvision.models.list_models(torchvision.models.video)
    batch = max(args.batch // 8, 1) if is_video else args.batch
    settings = vars(args) | {"model": name, "batch": batch, "layout": "nhwc", "mode": "train"}
    SHIM.cudnntrace_model(name.encode())
    return Job(argparse.Namespace(**settings))


def profile(name: str, args: argparse.Namespace) -> dict[str, object]:
    """The calls of one step and their kernels' time, as PyTorch sees them."""
    job = start(name, args)
    with torch.profiler.profile(record_shapes=True) as profiler:
        step(job)
        torch.cuda.synchronize()
    calls = {"fwd": 0, "dgrad": 0, "wgrad": 0}
    kernel_us = 0.0
    for event in profiler.events():
        if event.name == "aten::cudnn_convolution":
            calls["fwd"] += 1
        elif event.name == "aten::convolution_backward":
            of_input, of_weight, _ = event.concrete_inputs[-1]
            calls["dgrad"] += of_input
            calls["wgrad"] += of_weight
        else:
            continue
        kernel_us += event.self_device_time_total
    return {"calls": calls, "kernel_us": kernel_us}


def train(name: str, args: argparse.Namespace) -> dict[str, object]:
    job = start(name, args)
    events = [torch.Event("cuda", enable_timing=True) for _ in range(args.steps)]
    for event in events:
        loss = step(job)
        event.record()
    torch.cuda.synchronize()
    times = [before.elapsed_time(after) for before, after in zip(events, events[1:])]
    return {"step_ms": statistics.median(times), "steps_ms": times, "loss": loss.item()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--precision", default="bf16")
    parser.add_argument("--benchmark", action="store_true")
    parser.add_argument("--profile", action="store_true", help="profile the first model")
    args = parser.parse_args()
    tasks = [(train, name) for name in args.models]
    # Last, because the profiler leaves launches slower for the rest of the process.
    tasks += [(profile, args.models[0])] if args.profile else []
    for task, name in tasks:
        try:
            result = task(name, args)
        except Exception as error:
            traceback.print_exc()
            result = {"error": str(error).partition("\n")[0]}
        with open(args.output, "a") as output:
            print(json.dumps({"task": task.__name__, "model": name, **result}), file=output)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
