"""cudnn-analyze diff."""

import gzip
import json
import os
import re
from pathlib import Path

import pytest
from cudnn_releases import cache_folder, cudnn_release
from reporting import HOSTILE, PLANTED, assert_fits, call_line, trace_resnet, write_run

FAST = "IMPLICIT_PRECOMP_GEMM"


@pytest.fixture(scope="module")
def runs(make_nullgpu, build):
    """A run at 200 us a step, and a later one at 300 us, as folders and as reports."""
    gpu = make_nullgpu()
    step = [call_line(4, FAST, 2048) * 3, call_line(6, FAST, 2048), call_line(8)]
    write_run(gpu.folder / "good", "small", step=step)
    write_run(gpu.folder / "bad", "small")
    for side in ("good", "bad"):
        gpu.run(build.analyze, side, "--json", f"{side}.json", script=PLANTED)
    gpu.diff = lambda *words, **options: gpu.run(
        build.analyze, "diff", *words, **{"gpu": False, "check": False} | options
    )
    return gpu


def assert_refused(done, cause):
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize("sides", [("good", "bad"), ("good.json", "bad")])
def test_changed_choices_and_times_come_largest_first(runs, sides):
    done = runs.diff(*sides)
    assert done.returncode == 0
    assert_fits(done.stdout)
    assert "200 us before, 300 us after, +100 us (+50.0%)" in done.stdout
    rows = re.findall(r"^ *(\S+ us) +(\S+x) +fwd x=(\S+)", done.stdout, re.MULTILINE)
    assert rows == [("+60.0 us", "1.67x", "4x8x8x8"), ("+40.0 us", "1.67x", "6x8x8x8")]
    assert re.search(rf"before +{FAST} .* 30.0 us\n +after +IMPLICIT_GEMM .* 50.0 us", done.stdout)


def test_inputs_with_no_results_are_measured(nullgpu, build):
    write_run(
        nullgpu.folder / "a", "old", step=[call_line(4, FAST) * 3, call_line(6), call_line(8)]
    )
    write_run(nullgpu.folder / "b", "new")
    done = nullgpu.run(build.analyze, "diff", "a", "b", "--json", "-", script=PLANTED)
    (model,) = done.json()["models"]
    assert model["change_percent"] == pytest.approx(25, rel=1e-3)
    assert [change["after"]["choice"] for change in model["changes"]] == ["IMPLICIT_GEMM"]
    assert {event.choice for event in done.tallies.executions} == {FAST, "IMPLICIT_GEMM"}


@pytest.mark.parametrize(
    ("before", "after", "percent", "status"),
    [("good", "bad", 49, 1), ("good", "bad", 51, 0), ("bad", "good", 0, 0), ("bad", "bad", 0, 0)],
)
def test_fail_over_is_a_gate(runs, before, after, percent, status):
    done = runs.diff(f"{before}.json", f"{after}.json", "--fail-over", percent)
    assert done.returncode == status
    assert ("50.0% slower" in done.stderr) == (status == 1)


def test_the_gate_does_not_pass_a_change_that_it_cannot_time(runs):
    done = runs.diff("good", "bad", "--no-replay", "--fail-over", 5)
    assert_refused(done, "--fail-over needs times")
    assert "2 with another choice, 2 with another workspace" in done.stdout
    assert not re.search(r"\d (us|ms)\b", done.stdout)
    assert runs.diff("bad", "bad", "--no-replay", "--fail-over", 5).returncode == 0


def test_the_gate_does_not_pass_a_problem_that_lost_its_time(runs, tmp_path):
    report = json.loads((runs.folder / "good.json").read_text())
    report["models"][0]["problems"][0]["selected"]["time_us"] = None
    (tmp_path / "r.json").write_text(json.dumps(report))
    done = runs.diff("good.json", tmp_path / "r.json", "--fail-over", 5)
    assert done.returncode == 2 and "1 problem timed on one side only" in done.stderr


def test_models_of_one_name_match_by_their_gpu(runs, tmp_path):
    report, bad = (json.loads((runs.folder / f).read_text()) for f in ("good.json", "bad.json"))
    models = [report["models"][0], bad["models"][0] | {"device": "B", "traced_device": "B"}]
    for name, order in (("a", models), ("b", models[::-1])):
        # The format's name comes last, as it may after another tool.
        (tmp_path / name).write_text(json.dumps({"models": order} | report | {"models": order}))
    diff = runs.diff(tmp_path / "a", tmp_path / "b", "--json", "-").json()
    assert [model["change_percent"] for model in diff["models"]] == [0, 0]


def test_filter_narrows_a_report(runs):
    done = runs.diff("good.json", "bad.json", "--filter", "x=6x", "--json", "-")
    assert done.json()["models"][0]["change_percent"] == pytest.approx(100 * 40 / 60, rel=1e-3)


def test_problems_match_across_settings(nullgpu, build):
    for layout in ("nchw", "nhwc"):
        trace_resnet(nullgpu, "--api", "legacy", "--batch", 2, "--layout", layout, folder=layout)
    done = nullgpu.run(build.analyze, "diff", "nchw", "nhwc", "--no-replay", gpu=False)
    assert_fits(done.stdout)
    assert "68 problems on both sides: 68 with other settings" in done.stdout
    assert "(was layout=nchw)" in done.stdout


def test_models_match_by_name_and_what_is_on_one_side_is_said(nullgpu, build):
    write_run(nullgpu.folder / "a", "gone", "kept")
    write_run(nullgpu.folder / "b", "kept", step=[call_line(n) for n in (4, 4, 4, 6, 9)])
    write_run(nullgpu.folder / "c", "other")
    command = [build.analyze, "diff", "--no-replay", "a"]
    text = nullgpu.run(*command, "b", gpu=False).stdout
    assert "2 problems on both sides. Also 1 only before and 1 only after." in text
    assert "Only a has the model gone." in text
    assert_refused(nullgpu.run(*command, "c", gpu=False, check=False), "no model is on both sides")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True).encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["reformatted", "bom", "utf-16", "gzip"],
)
def test_a_report_reads_as_people_save_it(runs, tmp_path, save):
    (tmp_path / "saved").write_bytes(save((runs.folder / "good.json").read_text()))
    assert "(+50.0%)" in runs.diff(tmp_path / "saved", "bad.json").stdout


@pytest.mark.parametrize("name", ["good.json", "good/raw.txt"])
def test_a_side_may_be_a_pipe(runs, name):
    done = runs.diff("-", "bad", "--no-replay", input=(runs.folder / name).read_text())
    assert "2 with another choice" in done.stdout


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "a damaged report"),
        (lambda text: text.replace('"problems":[', '"problems":[7,'), "a damaged report"),
        (lambda text: text.replace('"format_version":1', '"format_version":2'), "newer"),
        (lambda text: text.replace('"models":', '"models":' + "[" * 10**5), "levels deep"),
        (lambda text: "", "empty"),
    ],
    ids=["cut", "wrong type", "newer", "deep", "empty"],
)
def test_a_bad_report_gets_one_line(runs, tmp_path, damage, cause):
    (tmp_path / "r.json").write_text(damage((runs.folder / "good.json").read_text()))
    assert_refused(runs.diff(tmp_path / "r.json", "bad.json"), cause)


def test_a_report_is_not_written_over_a_side(runs):
    before = (runs.folder / "bad.json").read_bytes()
    assert runs.diff("good.json", "bad.json", "--json", "bad.json").returncode == 2
    assert (runs.folder / "bad.json").read_bytes() == before


def test_a_report_of_format_1_still_opens(runs, repo):
    done = runs.diff(repo / "tests/samples/report-1.json", "bad.json", "--filter", "x=4x")
    assert "90.0 us before, 150 us after" in done.stdout


def test_hostile_text_in_a_report_stays_text(runs, tmp_path):
    report = json.loads((runs.folder / "good.json").read_text())
    model = report["models"][0]
    model["name"] = model["device"] = model["problems"][0]["selected"]["id"] = HOSTILE
    (tmp_path / "r.json").write_text(json.dumps(report))
    done = runs.diff("bad.json", tmp_path / "r.json")
    assert done.returncode == 0
    assert_fits(done.stdout)


def cublas_for_cuda_12(folder):
    """Older releases load CUDA 12's cuBLASLt. CUDA 13's stands in, which spares 600 MB."""
    homes = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")), cache_folder() / "nvidia"]
    library = next(path for home in homes for path in home.rglob("libcublasLt.so.13"))
    (folder / "libcublasLt.so.12").symlink_to(library)
    return {"LD_LIBRARY_PATH": folder}


@pytest.mark.slow
def test_real_changes_of_plan_between_two_cudnn_releases(nullgpu, build):
    old = cudnn_release("9.10.2.21") / "libcudnn.so.9"
    dilated = "fwd x=8x256x33x33 w=256x256x3x3 pad=12 dilation=12 dtype=f16"
    plain = "fwd x=32x64x56x56 w=64x64x3x3 pad=1 dtype=f16 layout=nhwc"
    (nullgpu.folder / "layers.txt").write_text(f"{plain}\n{dilated}\n")
    plan = [build.analyze, "layers.txt", "--gpu", "h100", "--search", "heuristics", "--json"]
    nullgpu.run(
        *plan, "old.json", "--cudnn", old, gpu=False, env=cublas_for_cuda_12(nullgpu.folder)
    )
    nullgpu.run(*plan, "new.json", gpu=False)
    text = nullgpu.run(build.analyze, "diff", "old.json", "new.json", gpu=False).stdout
    assert_fits(text)
    assert re.search(r"Before: .* cuDNN 9.10.2\nAfter: .* cuDNN 9.19.0", text)
    assert "2 problems on both sides: 1 with another choice." in text
    assert re.search(dilated + r"\nbefore +eng22\{.*\n after +eng45\{", text)
