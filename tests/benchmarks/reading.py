#!/usr/bin/env python3
"""How fast cudnn-analyze reads large text inputs, and in how much memory, beside `wc -w`.

The logs are of two ResNet-50 steps on the null GPU, repeated up to the size.
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
from pathlib import Path

BUILD = Path(os.environ.get("CUDNNTRACE_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
STEP = 158  # calls
CALL = (
    b"cudnnConvolutionForward: {%d,3,30,32} {dt=0 fmt=0 16,3,3,3} {%d,16,30,32} "
    b"{pad=1,1 strd=1,1 scale=1,1 mode=1} CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD 4096.00\n"
)


def run_example(api, variables):
    command = [BUILD / "tests/nullgpu/run", "env", *variables, BUILD / "bin/resnet50_convs"]
    subprocess.run([*command, "--steps", "2", "--api", api], stdout=subprocess.DEVNULL, check=True)


def logged(folder, api):
    log = folder / f"{api}.log"
    run_example(api, ["CUDNN_LOGLEVEL_DBG=3", f"CUDNN_LOGDEST_DBG={log}"])
    return log.read_bytes()


def with_ranks(text):
    """Every line twice, by two ranks, after a time that changes."""
    return b"".join(
        b"12:00:%02d.%03d [rank%d]: %s" % (number // 1000 % 60, number % 1000, rank, line)
        for number, line in enumerate(text.splitlines(True))
        for rank in (0, 1)
    )


def texts(folder):
    """Each sample with the number of its calls."""
    legacy = logged(folder, "legacy")
    calls = b"".join(CALL % (batch, batch) for batch in range(1, 101))
    return {
        "graph log": (logged(folder, "graph"), 2 * STEP),
        "legacy log": (legacy, 2 * STEP),
        "legacy log, 2 ranks interleaved": (with_ranks(legacy), 4 * STEP),
        "one-line trace": (calls, 100),
        "one-line trace, 2 ranks": (with_ranks(calls), 200),
    }


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(folder, *command):
    """The least CPU seconds of three runs, the peak memory in MiB, and the output."""
    # A child's peak counts the memory of its parent at the fork, so a small program starts it.
    peak, seconds = folder / "peak", []
    for _ in range(3):
        started = cpu_seconds()
        timed_command = ["/usr/bin/time", "-f", "%M", "-o", peak, *command]
        output = subprocess.run(timed_command, stdout=subprocess.PIPE, check=True).stdout
        seconds.append(cpu_seconds() - started)
    return min(seconds), int(peak.read_text()) / 1024, output


def measure(folder, name, sample, repeats, calls):
    path = folder / "input"
    with path.open("wb") as file:
        for _ in range(repeats):
            file.write(sample)
    analyze = BUILD / "bin/cudnn-analyze", path, "--no-replay", "--json", "-"
    seconds, memory, output = timed(folder, *analyze)
    [model] = json.loads(output)["models"]
    assert sum(problem["calls"] for problem in model["problems"]) == calls
    peer = timed(folder, "wc", "-w", path)[0]
    size = path.stat().st_size / 1e6
    print(
        f"{name:32}{size:6.0f}{calls:12,}{size / seconds:7.0f}{calls / seconds:12,.0f}"
        f"{memory:6.1f}{seconds / peer:10.2f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", nargs="*", type=int, default=[100, 1000], help="of a text")
    args = parser.parse_args()
    print(
        f"{'input':32}{'MB':>6}{'calls':>12}{'MB/s':>7}{'calls/s':>12}{'MiB':>6}{'time / wc':>10}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, (sample, calls) in texts(folder).items():
            for megabytes in args.megabytes:
                repeats = max(1, round(megabytes * 1e6 / len(sample)))
                measure(folder, name, sample, repeats, repeats * calls)


if __name__ == "__main__":
    main()
