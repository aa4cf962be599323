"""cudnn-analyze's flags, its output files and its pins."""

import re

import pytest
from searching import SMALL, write_list

PIN = f"{SMALL} -> eng0{{}}"


@pytest.fixture
def run(nullgpu):
    return lambda *words: nullgpu.run(nullgpu.build.analyze, *words, gpu=False, check=False)


@pytest.mark.parametrize("command", [[], ["diff"], ["sweep"], ["doctor"]])
def test_help_fits_a_terminal(run, command):
    done = run(*command, "--help")
    assert done.returncode == 0
    assert "--cudnn" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 100


def test_version(run):
    assert re.fullmatch(r"cudnn-analyze \d+\.\d+\.\d+\n", run("--version").stdout)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--search", "all"], "heuristics, engines or deep"),
        (["--budget", "nan"], "--budget takes"),
        (["--budget", "-1"], "--budget takes"),
        (["--shard", "4/4"], "from 0"),
        (["--shard", "1"], "I/N"),
        (["--shard", "0/2"], "--results"),
        (["--devices", "0,0"], "distinct"),
        (["--workspace-limit", "lots"], "--workspace-limit"),
        (["--cache", "hot"], "cold or warm"),
        (["--colour"], "--colour"),
        (["--json", ""], "empty"),
        (["--json", "-", "--csv", "-"], "standard output"),
        (["--json", "a", "--csv", "./a"], "two outputs"),
        (["--html", "no/such/folder.html"], "No such file"),
        (["--json", "."], "directory"),
        (["--no-replay", "--json", "/dev/full"], "No space"),
        (["--sbatch", "--gpus=1"], "needs --slurm"),
        (["--pin", SMALL], "->"),
        (["--pin", PIN, "--pin", f"{SMALL} -> eng1{{}}"], "both"),
        (["--pin", PIN], "--gpu"),
        (["--gpu", "h100", "--pin", f"{SMALL} -> eng62{{k2=9999}}"], "does not accept"),
    ],
)
def test_bad_usage_gets_one_line_that_names_the_cause(run, words, cause):
    done = run("--conv", SMALL, *words)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert cause in line


def test_no_arguments_say_what_to_give(run):
    assert (run().returncode, "--conv" in run().stderr) == (2, True)


def test_no_output_takes_the_place_of_an_input(run, tmp_path):
    path = write_list(tmp_path / "study", [SMALL]) / "problems.txt"
    assert run(path, "--no-replay", "--csv", path).returncode == 2
    assert path.read_text() == SMALL + "\n"


def test_a_failed_run_leaves_earlier_outputs_alone(run, tmp_path):
    for name in ("old.json", "old.timeline"):
        (tmp_path / name).write_text("kept")
    done = run("absent", "--json", "old.json", "--timeline", "old.timeline", "--csv", "new.csv")
    assert done.returncode == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "old.json": "kept",
        "old.timeline": "kept",
    }


def test_a_pin_needs_no_input_and_no_gpu(run):
    done = run("--gpu", "h100", "--pin", PIN, "--save-tuning", "-")
    assert done.returncode == 0
    assert re.search(r"^fwd x=2x64x8x8 .* -> eng0\{\}", done.stdout, re.MULTILINE)


def test_nothing_to_tune_still_gives_the_report(run, tmp_path):
    done = run("--conv", SMALL, "--gpu", "h100", "--save-tuning", "none.tuning")
    assert (done.returncode, "PLANNED" in done.stdout) == (2, True)
    assert not (tmp_path / "none.tuning").exists()
