"""Checks on problems that are given as specs."""

from __future__ import annotations

import argparse
import shutil
import statistics
from pathlib import Path

from gpu_check.bench import Bench, OutOfTime
from gpu_check.clients import describe_replay
from gpu_check.table import Table

PROBLEMS_SHARE = 0.05
SPREAD_REPEATS = 5
SPREAD_GOAL = 0.01


def specs_in(path: Path) -> list[str]:
    lines = (line.split("#")[0].strip() for line in path.read_text("utf-8-sig").splitlines())
    return [line for line in lines if line]


def check_problems(bench: Bench, table: Table, options: argparse.Namespace) -> None:
    # A copy, for the archive.
    shutil.copyfile(options.problems, bench.folder / "problems.txt")
    model = bench.measure("problems", "problems.txt", share=PROBLEMS_SHARE)
    result, all_timed = describe_replay(model["problems"])
    best = max(problem["speed_up"] or 1 for problem in model["problems"])
    kinds = ", ".join(sorted({finding["kind"] for finding in model["findings"]})) or "none"
    table.add("problems", f"{result}; up to {best:.2f}x faster; findings: {kinds}", all_timed)


def check_spread(bench: Bench, table: Table, options: argparse.Namespace) -> None:
    flags = ["--conv", specs_in(options.tables)[0], "--search", "heuristics"]
    times = [
        bench.measure(f"spread-{i}", *flags, share=0.002)["problems"][0]["selected"]["time_us"]
        for i in range(SPREAD_REPEATS)
    ]
    mean = statistics.mean(times)
    spread = statistics.stdev(times) / mean
    result = f"{mean:.1f} us, with a deviation of {spread:.2%} over {len(times)} runs (goal 1%)"
    table.add("spread", result, spread <= SPREAD_GOAL)


def check_tables(bench: Bench, table: Table, options: argparse.Namespace) -> None:
    specs = specs_in(options.tables)
    flags = ["--search", options.search, "--exhaustive"]
    timed = []
    for index, spec in enumerate(specs):
        with table.attempt(f"table {index}"):
            try:
                model = bench.measure(f"table-{index}", "--conv", spec, *flags, share=0.05)
            except OutOfTime:
                break
            timed.append(model["problems"][0]["coverage"]["timed"])
    result = f"{len(timed)} of {len(specs)} problems, {sum(timed)} choices timed"
    table.add("tables", result, len(timed) == len(specs))
