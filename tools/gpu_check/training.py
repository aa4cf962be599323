"""Trains real models by default, with cudnn.benchmark and tuned, and compares the three."""

from __future__ import annotations

import argparse
import json
from collections import Counter
from dataclasses import dataclass, field

from gpu_check.bench import Bench, Failure, Json
from gpu_check.table import Table

FIRST_MODEL_SHARE = 0.22
OTHER_MODELS_SHARE = 0.15
RUN_SHARE = 0.2

PROFILER_GOAL = 0.05
PREDICTION_GOAL = 0.10
# Step times of two processes differ by this much for no reason.
STEP_NOISE = 0.005
# Another order of summation changes the last bits, and training amplifies that.
LOSS_TOLERANCE = 0.02


@dataclass
class Run:
    """One process that trained all the models."""

    name: str
    results: dict[tuple[str, str], Json] = field(default_factory=dict)
    traced: dict[str, Json] = field(default_factory=dict)

    def of(self, model: str, task: str = "train") -> tuple[Json, Json]:
        """What the program said of the model, and what was traced."""
        result = self.results.get((model, task), {"error": "it did not finish"})
        if "error" in result:
            raise Failure(f"{self.name} run: {result['error']}")
        if model not in self.traced:
            raise Failure(f"{self.name} run: nothing was traced")
        return result, self.traced[model]


def train(
    bench: Bench, table: Table, options: argparse.Namespace, name: str, *flags: str, **env: str
) -> Run:
    run = Run(name)
    output = bench.folder / f"steps-{name}.jsonl"
    output.touch()
    arguments = [output, *options.models, "--batch", options.batch, "--steps", options.steps]
    # The models that came before a crash still count.
    with table.attempt(f"{name} run"):
        bench.trace(name, "train_models.py", *arguments, *flags, share=RUN_SHARE, **env)
    for result in map(json.loads, output.read_text().splitlines()):
        run.results[result["model"], result["task"]] = result
    with table.attempt(f"{name} trace"):
        report = bench.analyze(f"{name}-traced", f"traces/{name}", "--no-replay", share=0.05)
        run.traced = {model["name"]: model for model in report["models"]}
    return run


def merge_tuning_files(bench: Bench, models: list[str]) -> str:
    texts = [(bench.folder / f"{model}.tuning").read_text().splitlines() for model in models]
    header = [line for line in texts[0] if " -> " not in line]
    entries = {line.split(" -> ")[0]: line for text in texts for line in text if " -> " in line}
    (bench.folder / "all.tuning").write_text("\n".join([*header, *entries.values(), ""]))
    return "all.tuning"


def compare_counts(table: Table, name: str, default: Run) -> None:
    profile, traced = default.of(name, "profile")
    calls: Counter[str] = Counter()
    for problem in traced["problems"]:
        calls[problem["op"]] += round(problem["calls_per_step"])
    ours, theirs = (
        " + ".join(str(counts[op]) for op in ("fwd", "dgrad", "wgrad"))
        for counts in (calls, profile["calls"])
    )
    table.add(f"{name} calls", f"{ours} traced, {theirs} by torch.profiler", ours == theirs)


def compare_kernel_times(table: Table, name: str, default: Run, report: Json) -> None:
    kernel_us = default.of(name, "profile")[0]["kernel_us"]
    if not kernel_us:
        raise Failure("torch.profiler saw no kernel")
    replayed_us = report["headline"]["selected_us"]
    error = replayed_us / kernel_us - 1
    result = f"{replayed_us / 1e3:.2f} ms replayed, {kernel_us / 1e3:.2f} ms by torch.profiler"
    table.add(f"{name} replay", f"{result}: {error:+.1%} (goal 5%)", abs(error) <= PROFILER_GOAL)


def compare_picks(table: Table, name: str, default: Run, benchmark: Run, report: Json) -> None:
    traced = benchmark.of(name)[1]
    picks = {problem["spec"]: problem["selected"]["id"] for problem in traced["problems"]}
    benchmark_us, untimed = 0.0, 0
    for problem in report["problems"]:
        if problem["best"] is None:
            continue
        times = {choice["id"]: choice["time_us"] for choice in problem["candidates"]}
        time_us = times.get(picks.get(problem["spec"]))
        untimed += time_us is None
        benchmark_us += problem["calls_per_step"] * (time_us or problem["selected"]["time_us"])

    def finding_seconds(model: Json) -> float:
        return float(sum(p["preparation_us"] + p["trial_us"] for p in model["problems"]) / 1e6)

    headline = report["headline"]
    search_seconds = sum(problem["search_seconds"] for problem in report["problems"])
    result = (
        f"heuristic {headline['selected_us'] / 1e3:.2f} ms"
        f" (found in {finding_seconds(default.of(name)[1]):.1f} s),"
        f" benchmark {benchmark_us / 1e3:.2f} ms ({finding_seconds(traced):.1f} s),"
        f" ours {headline['best_us'] / 1e3:.2f} ms ({search_seconds:.0f} s)"
    )
    if untimed:
        result += f"; {untimed} of benchmark's picks were not timed, and count as the heuristic's"
    table.add(f"{name} picks", result)


def compare_steps(table: Table, name: str, runs: list[Run], report: Json) -> None:
    timings = [run.of(name)[0] for run in runs]
    default_ms, benchmark_ms, tuned_ms = (timing["step_ms"] for timing in timings)
    table.add(
        f"{name} step",
        f"default {default_ms:.2f} ms, benchmark {benchmark_ms:.2f} ms, tuned {tuned_ms:.2f} ms"
        " (goal: the least)",
        tuned_ms <= default_ms * (1 + STEP_NOISE) and tuned_ms < benchmark_ms,
    )
    real_ms = default_ms - tuned_ms
    predicted_ms = (report["headline"]["selected_us"] - report["headline"]["best_us"]) / 1e3
    too_small_to_see = max(abs(real_ms), predicted_ms) < STEP_NOISE * default_ms
    table.add(
        f"{name} saving",
        f"predicted {predicted_ms:.2f} ms, real {real_ms:.2f} ms (goal 10%)",
        None if too_small_to_see else abs(predicted_ms - real_ms) <= PREDICTION_GOAL * real_ms,
    )
    default_loss, benchmark_loss, tuned_loss = (timing["loss"] for timing in timings)
    table.add(
        f"{name} loss",
        f"default {default_loss:.4f}, benchmark {benchmark_loss:.4f}, tuned {tuned_loss:.4f}",
        abs(tuned_loss - default_loss) <= LOSS_TOLERANCE * abs(default_loss),
    )


def check_training(bench: Bench, table: Table, options: argparse.Namespace) -> None:
    first, *others = options.models
    default = train(bench, table, options, "default", "--profile")
    with table.attempt(f"{first} calls"):
        compare_counts(table, first, default)

    reports: dict[str, Json] = {}
    for name in options.models:
        share = FIRST_MODEL_SHARE if name == first else OTHER_MODELS_SHARE / len(others)
        with table.attempt(f"{name} search"):
            default.of(name)
            flags = ["--model", name, "--search", options.search, "--save-tuning", f"{name}.tuning"]
            reports[name] = bench.measure(name, "traces/default", *flags, share=share)
    if not reports:
        return
    if first in reports:
        with table.attempt(f"{first} replay"):
            compare_kernel_times(table, first, default, reports[first])

    tuning = merge_tuning_files(bench, list(reports))
    tuned = train(bench, table, options, "tuned", CUDNNTRACE_TUNING=tuning)
    benchmark = train(bench, table, options, "benchmark", "--benchmark")
    for name, report in reports.items():
        with table.attempt(f"{name} picks"):
            compare_picks(table, name, default, benchmark, report)
        with table.attempt(f"{name} step"):
            compare_steps(table, name, [default, benchmark, tuned], report)
