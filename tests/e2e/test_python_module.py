"""The Python module. test_install.py runs its markers under the shim."""

import importlib
import json

import pytest

CONV = "fwd x=2x16x8x8 w=16x16x3x3 pad=1"


@pytest.fixture
def cudnntrace(repo, monkeypatch):
    monkeypatch.syspath_prepend(repo / "tools/python")
    return importlib.import_module("cudnntrace")


def test_the_markers_are_harmless_without_the_shim(cudnntrace):
    @cudnntrace.model("decorated")
    def train():
        with cudnntrace.model("resnet50"):
            cudnntrace.step()
            raise KeyError

    assert not cudnntrace.is_tracing()
    with pytest.raises(KeyError):
        train()


def test_a_measured_report_loads_into_pandas(cudnntrace, nullgpu, build):
    script = {"rules": [{"choice": "eng0", "us": 40}, {"us": 100}]}
    nullgpu.run(build.analyze, "--conv", CONV, "--json", "report.json", script=script)
    path = nullgpu.folder / "report.json"
    [problem] = cudnntrace.load(path).itertuples()
    assert (problem.x, problem.level, problem.best) == ((2, 16, 8, 8), "measured", "eng0{}")
    times = (problem.selected_time_us, problem.best_time_us, problem.saving_us)
    assert times == pytest.approx((100, 40, 60), abs=0.1)

    report = json.loads(path.read_text())
    candidates = cudnntrace.load(report, "candidates")
    assert len(candidates) == len(report["models"][0]["problems"][0]["candidates"])
    assert list(candidates[candidates.is_best].choice) == ["eng0{}"]
    assert list(candidates[candidates.is_selected].choice) == [problem.selected]
    assert "algorithm" in set(cudnntrace.load(str(path), "findings").kind)


def test_a_time_that_was_not_measured_is_nan(cudnntrace, nullgpu, build):
    done = nullgpu.run(build.analyze, "--conv", CONV, "--no-replay", "--json", "-", gpu=False)
    assert cudnntrace.rows(done.json())[0]["best_time_us"] is None
    times = cudnntrace.load(done.json()).best_time_us
    assert times.dtype == float and times.isna().all()


@pytest.mark.parametrize("text", ["", "[1]", "spec,op\n", '{"models": [], "format_version": 2}'])
def test_other_files_are_refused_by_name(cudnntrace, tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(ValueError, match="other.json is"):
        cudnntrace.load(tmp_path / "other.json")
