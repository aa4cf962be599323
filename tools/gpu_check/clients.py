"""Other ways of reaching cuDNN: JAX, the legacy API, and graphs that are no plain convolution."""

from __future__ import annotations

import argparse
import importlib.util

from gpu_check.bench import Bench, Json, Skipped
from gpu_check.table import Table

RUN_SHARE = 0.1
SEARCH_SHARE = 0.015


def describe_replay(problems: list[Json]) -> tuple[str, bool]:
    """What became of the problems, and whether there were some and all were timed."""
    untimed = [p for p in problems if (p["selected"] or {}).get("time_us") is None]
    result = f"{len(problems) - len(untimed)} of {len(problems)} problems timed"
    if untimed:
        result += f": {untimed[0]['reason'] or (untimed[0]['selected'] or {}).get('reason')}"
    return result, bool(problems) and not untimed


def check_jax(bench: Bench, table: Table, options: argparse.Namespace) -> None:
    if not importlib.util.find_spec("jax"):
        raise Skipped("JAX is not installed")
    traces = bench.trace(
        "jax",
        "jax_convolution.py",
        share=RUN_SHARE,
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
        # A CUDA graph's replays never reach cuDNN, so they could not be counted.
        XLA_FLAGS="--xla_gpu_enable_command_buffer=",
    )
    (model,) = bench.analyze("jax", traces, "--no-replay", share=RUN_SHARE)["models"]
    calls = sorted(problem["calls"] for problem in model["problems"] if problem["calls"])
    result = f"calls {calls} (goal [5, 5, 5]), and {model['trial_calls']} trials"
    table.add("jax", result, calls == [5, 5, 5])


def check_legacy(bench: Bench, table: Table, options: argparse.Namespace) -> None:
    traces = bench.trace(
        "legacy",
        "train_models.py",
        *["steps-legacy.jsonl", options.models[0], "--batch", min(options.batch, 32)],
        *["--steps", 2, "--precision", "fp16"],
        share=RUN_SHARE,
        TORCH_CUDNN_V8_API_DISABLED="1",
    )
    problems = bench.measure("legacy", traces, share=SEARCH_SHARE)["problems"]
    table.add("legacy", *describe_replay([p for p in problems if p["api"] == "legacy"]))


def check_graphs(bench: Bench, table: Table, options: argparse.Namespace) -> None:
    # What ran before a failure is still replayed.
    with table.attempt("graphs"):
        bench.trace("graphs", "torch_graphs.py", share=RUN_SHARE)
    for name in ("fused", "attention"):
        with table.attempt(name):
            model = bench.measure(name, "traces/graphs", "--model", name, share=SEARCH_SHARE)
            table.add(name, *describe_replay([p for p in model["problems"] if p["op"] == "graph"]))
