"""Findings from real cuDNN's plans. tests/analyzer/advice has the cases of each rule."""

import pytest

DIAGNOSES = {"fallback": "75x1x572x572", "layout": "64x128x513x513", "workspace": "1x16x124x"}


def findings(nullgpu, *words, **options):
    done = nullgpu.run(nullgpu.build.analyze, *words, "--json", "-", tally=False, **options)
    return done.json()["models"][0]["findings"]


@pytest.fixture(params=["ours", "shared"])
def reported_problems(request, repo):
    if request.param == "ours":
        return repo / "tools/gpu_check/problems.txt"
    return request.getfixturevalue("shared") / "inputs/reported-problems.txt"


def test_reported_problems_are_diagnosed_with_no_gpu(nullgpu, reported_problems):
    (nullgpu.folder / "list.txt").write_bytes(reported_problems.read_bytes())
    found = findings(nullgpu, "list.txt", "--gpu", "h100", "--search", "heuristics", gpu=False)
    for kind, x in DIAGNOSES.items():
        assert any(each["kind"] == kind and f"x={x}" in each["spec"] for each in found), kind
    assert sum(each["kind"] == "fallback" for each in found) == 1
    assert all(each["saving_us"] is None and each["evidence"] and each["changes"] for each in found)


@pytest.mark.parametrize(("factor", "expected"), [(1.5, {"layout"}), (1, set()), (0.1, set())])
def test_layout_advice_follows_the_measurement(nullgpu, factor, expected):
    script = {"landscape": "flat", "rules": [{"layout": "nchw", "factor": factor}]}
    spec = "fwd x=32x64x56x56 w=64x64x3x3 pad=1 dtype=f16"
    found = findings(nullgpu, "--conv", spec, "--search", "heuristics", script=script)
    assert {each["kind"] for each in found} == expected
    (cost,) = nullgpu.costs(spec, ["eng0{}"], script).values()
    assert [each["saving_us"] for each in found] == pytest.approx([cost / 3] * len(found), 1e-3)


def test_a_healthy_model_has_nothing_worth_changing(nullgpu, build):
    flags = ["--dtype", "f16", "--layout", "nhwc", "--steps", 2]
    nullgpu.run(build.resnet50_convs, *flags, preload=build.shim)
    words = [build.analyze, "traces", "--search", "heuristics"]
    assert "nothing worth changing" in nullgpu.run(*words, gpu=False).stdout
    done = nullgpu.run(*words, "--filter", "x=32x512x7x7", script={"landscape": "flat"})
    assert "nothing worth changing." in done.stdout
