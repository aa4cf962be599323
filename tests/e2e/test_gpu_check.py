"""tools/gpu-check, on the null GPU and on no GPU."""

import json
import re
import sys
import tarfile

import pytest

SPEC = "fwd x=8x64x14x14 w=64x64x3x3 pad=1 dtype=f16 layout=nhwc\n"


def verdicts(folder):
    text = (folder / "gpu-check-results/summary.txt").read_text()
    return {check: verdict for verdict, check in re.findall(r"^(\w+) {2,}(\S.*?)  ", text, re.M)}


@pytest.fixture
def few_specs(nullgpu):
    (nullgpu.folder / "specs.txt").write_text(SPEC)
    return ["--problems", "specs.txt", "--tables", "specs.txt", "--search", "heuristics"]


def test_a_pack_runs_by_itself(nullgpu, build, repo, few_specs):
    tool = repo / "tools/gpu-check"
    nullgpu.run(sys.executable, tool, "--binaries", build.root, "--pack", "pack", gpu=False)
    pack = nullgpu.folder / "pack"
    assert sum(path.stat().st_size for path in pack.rglob("*")) < 64 << 20

    only = ["--only", "problems", "tables"]
    done = nullgpu.run(sys.executable, pack / "tools/gpu-check", *only, *few_specs)
    assert "gpu-check on nullgpu" in done.stdout
    assert verdicts(nullgpu.folder) == {"problems": "ok", "tables": "ok"}
    with tarfile.open(nullgpu.folder / "gpu-check-results/gpu-check.tar.gz") as archive:
        log = archive.extractfile("gpu-check/logs/analyze-problems.txt").read().decode()
        assert (
            json.load(archive.extractfile("gpu-check/reports/table-0.json"))["level"] == "measured"
        )
    assert str(pack / "bin/cudnn-analyze") in log


def test_it_goes_on_past_failures(nullgpu, build, repo, few_specs):
    words = [repo / "tools/gpu-check", "--binaries", build.root, "--only", "spread", "problems"]
    done = nullgpu.run(sys.executable, *words, *few_specs, gpu=False, check=False)
    assert done.returncode == 1
    assert verdicts(nullgpu.folder) == {"spread": "FAILED", "problems": "FAILED"}


def test_a_command_that_hangs_is_stopped(nullgpu, build, repo):
    words = [repo / "tools/gpu-check", "--binaries", build.root, "--only", "spread"]
    script = {"rules": [{"fault": "hang"}]}
    done = nullgpu.run(sys.executable, *words, "--seconds", 30, script=script, check=False)
    assert done.returncode == 1
    assert "analyze-spread-0 took over 2 s" in done.stdout


@pytest.mark.slow
def test_every_check_with_pytorch(nullgpu, build, repo, torch_python, few_specs):
    words = [repo / "tools/gpu-check", "--binaries", build.root, "--seconds", 5000]
    words += ["--models", "resnet18", "no_such_model", "--batch", 8, "--steps", 3]
    script = {"warm_factor": 1}
    done = nullgpu.run(torch_python, *words, *few_specs, script=script, tally=False, check=False)
    assert done.returncode == 1
    found = verdicts(nullgpu.folder)
    # Here cudnn.benchmark's one timed run is exact, so it can tie with a search of the same list.
    assert found.pop("resnet18 step") in ("ok", "MISSED")
    good = ["resnet18 calls", "resnet18 saving", "resnet18 loss", "spread", "problems", "fused"]
    # The null GPU runs no kernels and builds no attention.
    bad = ["no_such_model search", "resnet18 replay", "graphs", "attention"]
    assert found == {
        **dict.fromkeys([*good, "legacy", "tables"], "ok"),
        **dict.fromkeys(bad, "FAILED"),
        "resnet18 picks": "note",
        "jax": "skipped",
    }, done.stdout
