"""Runs the product and its client programs in one folder, within one deadline."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PACKAGE = Path(__file__).resolve().parent
TOOLS = PACKAGE.parent
ANALYZER = Path("bin/cudnn-analyze")
SHIM = Path("lib/libcudnntrace.so")
BUNDLED_LIBRARIES = Path("lib/bundled")


class Failure(Exception):
    """Why a check has no result."""


class OutOfTime(Failure):
    """The deadline came before a command could start."""


class Skipped(Exception):
    """Why a check was not tried."""


def prepended(variable: str, path: Path) -> dict[str, str]:
    return {variable: os.pathsep.join(filter(None, [str(path), os.environ.get(variable)]))}


class Bench:
    def __init__(self, binaries: Path, folder: Path, seconds: float) -> None:
        self.binaries = binaries
        self.folder = folder
        self.seconds = seconds
        self.deadline = time.monotonic() + seconds
        self.device = "an unknown device"
        self.cudnn: str | None = None  # The library that PyTorch uses, once a trace has named it.
        for name in ("logs", "reports"):
            (folder / name).mkdir()

    def run(
        self, name: str, command: Sequence[object], share: float, env: Mapping[str, str]
    ) -> None:
        """Runs a command for at most that share of the whole time. Its output goes to a log."""
        limit = min(share * self.seconds, self.deadline - time.monotonic())
        if limit < 1:
            raise OutOfTime("out of time")
        words = [str(word) for word in command]
        log = self.folder / "logs" / f"{name}.txt"
        log.write_text(f"$ {shlex.join(words)}\n")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CUDNNTRACE_")}
        with log.open("a") as output:
            process = subprocess.Popen(
                words,
                cwd=self.folder,
                env={**inherited, **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            status = process.wait(limit)
        except subprocess.TimeoutExpired:
            raise Failure(f"{name} took over {limit:.0f} s") from None
        finally:
            # Workers left behind would disturb the next measurement.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status != 0:
            last_line = log.read_text(errors="replace").strip().splitlines()[-1]
            raise Failure(f"{name} gave status {status}: {last_line}")

    def trace(
        self, name: str, program: str, *arguments: object, share: float, **variables: str
    ) -> Path:
        """Runs one of the programs under the shim, and returns its trace folder."""
        traces = Path("traces") / name
        env = {
            "CUDNNTRACE_DIR": str(traces),
            **prepended("LD_PRELOAD", self.binaries / SHIM),
            **prepended("PYTHONPATH", TOOLS / "examples"),
            **variables,
        }
        self.run(name, [sys.executable, PACKAGE / "programs" / program, *arguments], share, env)
        return traces

    def analyze(self, name: str, *arguments: object, share: float) -> Json:
        """Runs cudnn-analyze, and returns the report, which stays in reports/."""
        path = Path("reports") / f"{name}.json"
        command = [self.binaries / ANALYZER, *arguments, "--json", path]
        env = prepended("LD_LIBRARY_PATH", self.binaries / BUNDLED_LIBRARIES)
        self.run(f"analyze-{name}", command, share, env)
        report: Json = json.loads((self.folder / path).read_text())
        return report

    def measure(self, name: str, *arguments: object, share: float) -> Json:
        """Like analyze(), for one model that must be measured. The search gets that share."""
        words = list(arguments)
        exhaustive = "--exhaustive" in words
        if not exhaustive:
            words += ["--budget", f"{share * self.seconds:.1f}"]
        # A folder of its own: nothing is reused, and what a killed search measured is archived.
        samples = Path("measurements") / name
        words += ["--results", samples]
        words += ["--cudnn", self.cudnn] if self.cudnn else []
        # Start-up, verification and variants come on top of the budget.
        report = self.analyze(name, *words, share=1.5 * share + 0.06)
        if not exhaustive:  # The report says enough, and the archive should be easy to carry.
            shutil.rmtree(self.folder / samples, ignore_errors=True)
        model: Json = report["models"][0]
        if model["level"] != "measured":
            raise Failure(f"only {model['level']}: {model['shortfall']}")
        self.device = f"{model['device']}, cuDNN {model['cudnn_version']}"
        self.cudnn = model["device_details"]["cudnn_path"]
        return model
