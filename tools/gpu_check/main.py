"""Checks cudnntrace on a GPU, and leaves a short table and one archive. See docs/gpu-check.md."""

from __future__ import annotations

import argparse
import os
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from gpu_check import clients, listed, training
from gpu_check.bench import ANALYZER, PACKAGE, SHIM, TOOLS, Bench
from gpu_check.pack import pack
from gpu_check.table import Table

# By importance, since the last ones get the time that is left.
CHECKS = {
    "training": training.check_training,
    "spread": listed.check_spread,
    "jax": clients.check_jax,
    "problems": listed.check_problems,
    "graphs": clients.check_graphs,
    "legacy": clients.check_legacy,
    "tables": listed.check_tables,
}
MODELS = ["resnet50", "convnext_tiny", "mobilenet_v3_large", "r3d_18"]


def default_binaries() -> Path:
    if (TOOLS.parent / ANALYZER).exists():
        return TOOLS.parent
    return Path(os.environ.get("CUDNNTRACE_BUILD_DIR", TOOLS.parent / "build"))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, default="gpu-check-results", help="folder for the results")
    add("--only", nargs="+", choices=CHECKS, default=list(CHECKS), help="the checks to run")
    add("--seconds", type=float, default=500, help="time for the checks; archiving comes on top")
    add("--models", nargs="+", default=MODELS, help="torchvision's names; the first is profiled")
    add("--batch", type=int, default=256, help="samples a step; an eighth of it in 3-D")
    add("--steps", type=int, default=20, help="training steps a run")
    add("--search", choices=["heuristics", "engines", "deep"], default="deep", help="its depth")
    add("--problems", type=Path, default=PACKAGE / "problems.txt", help="specs to advise on")
    add("--tables", type=Path, default=PACKAGE / "tables.txt", help="specs to time exhaustively")
    add("--binaries", type=Path, default=default_binaries(), help="folder with bin/ and lib/")
    add("--pack", type=Path, metavar="FOLDER", help="only gather what another machine needs")
    options = parser.parse_args()
    options.binaries = options.binaries.resolve()
    for path in (ANALYZER, SHIM):
        if not (options.binaries / path).is_file():
            parser.error(f"there is no {options.binaries / path}; build it, or give --binaries")
    for path in (options.problems, options.tables):
        if not path.is_file():
            parser.error(f"there is no file {path}")
    if options.steps < 2 or options.batch < 1:
        parser.error("--steps must be at least 2, and --batch at least 1")
    return options


def run_checks(options: argparse.Namespace, folder: Path) -> tuple[str, bool]:
    started = time.monotonic()
    bench, table = Bench(options.binaries, folder, options.seconds), Table()
    try:
        for name, check in CHECKS.items():
            if name in options.only:
                print(f"gpu-check: {time.monotonic() - started:3.0f} s, {name}", file=sys.stderr)
                with table.attempt(name):
                    check(bench, table, options)
    except KeyboardInterrupt:
        table.add("the rest", "interrupted", met=False)
    heading = f"gpu-check on {bench.device}, in {time.monotonic() - started:.0f} s"
    return f"{heading}\n\n{table}", table.passed()


def main() -> int:
    options = parse_options()
    folder = options.pack or options.output
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        print(f"gpu-check: cannot make {folder}: {error.strerror}", file=sys.stderr)
        return 2
    if options.pack:
        size = pack(options.binaries, folder)
        print(f"{size / 2**20:.1f} MiB. Copy the folder, and run {folder}/tools/gpu-check")
        return 0

    with tempfile.TemporaryDirectory(prefix="gpu-check-") as work:
        summary, passed = run_checks(options, Path(work))
        print(summary)
        for place in (folder, Path(work)):
            (place / "summary.txt").write_text(summary)
        with tarfile.open(folder / "gpu-check.tar.gz", "w:gz", compresslevel=6) as archive:
            archive.add(work, "gpu-check")
    print(f"Reports, traces and logs: {archive.name!s}")
    return 0 if passed else 1
