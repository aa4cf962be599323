"""cudnn-analyze sweep, and shards."""

import io
import math

import pandas
import pytest

SMALL = ["--batch", "1:4", "--size", "8:16", "--channels", "8:64:8", "--filters", "8:64:8"]
QUICK = ["--search", "heuristics"]
SEED_7 = [
    "fwd x=17x16x87x87 w=8x16x3x3 pad=1 stride=2 dilation=1 dtype=f32 layout=nchw",
    "fwd x=121x248x47x47 w=96x248x3x3 pad=1 stride=1 dilation=1 dtype=f32 layout=nchw",
    "fwd x=1x16x9x9 w=592x16x1x1 pad=0 stride=1 dilation=1 dtype=f32 layout=nchw",
]


@pytest.fixture
def sweep(nullgpu, build):
    def run(*words, **options):
        done = nullgpu.run(build.analyze, "sweep", *words, "-o", "-", **options)
        return pandas.read_csv(io.StringIO(done.stdout))

    return run


@pytest.fixture
def sample(sweep):
    return lambda *words: sweep(*words, "--no-replay", gpu=False)


def test_list_shows_the_operations(nullgpu, build):
    lines = nullgpu.run(build.analyze, "sweep", "--list", gpu=False).stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["fwd", "dgrad", "wgrad"]


def test_a_seed_gives_these_problems_on_every_machine(sample):
    assert list(sample("fwd", "-n", 3, "--seed", 7).spec) == SEED_7
    assert list(sample("fwd", "-n", 9, "--seed", 7).spec)[:3] == SEED_7
    assert not set(sample("fwd", "-n", 3, "--seed", 8).spec) & set(SEED_7)


@pytest.mark.parametrize("op", ["fwd", "dgrad", "wgrad"])
def test_problems_are_distinct_valid_and_in_range(sample, op):
    ranges = ["--kernel", "1:9", "--pad", "0:1", "--dilation", "1,2", "--groups", "1,2,4"]
    rows = sample(op, "-n", 500, *SMALL, *ranges, "--dtype", "f16,f32")
    assert len(rows) == rows.spec.nunique() == 500 and set(rows.op) == {op}
    assert set(rows.n) == {1, 2, 3, 4} and set(rows.c) == set(range(8, 65, 8))
    reach = rows.dilation_h * (rows.kernel_h - 1) + 1
    assert (rows.out_h == (rows.in_h + 2 * rows.pad_h - reach) // rows.stride_h + 1).all()
    assert (rows.out_h > 0).all()
    weights = rows.k * rows.c / rows.groups * rows.kernel_h**2
    assert (rows.flops == 2 * rows.n * weights * rows.out_h**2).all()
    elements = weights + rows.n * (rows.c * rows.in_h**2 + rows.k * rows.out_h**2)
    assert (rows.bytes == elements * rows.element_bits / 8).all()
    assert rows.time_us.isna().all()


@pytest.mark.parametrize(
    ("kind", "share"),
    [("uniform", 32 / 1024), ("log-uniform", (math.log(32) + 0.593) / (math.log(1024) + 0.578))],
)
def test_the_distribution(sample, kind, share):
    rows = sample(
        "fwd", "-n", 2000, "--sampling", kind, "--batch", "1:1024", "--max-bytes", "1T", *SMALL[2:]
    )
    assert (rows.n <= 32).mean() == pytest.approx(share, abs=0.035)


def test_around_stays_near_the_problems_of_an_input(sample, nullgpu):
    specs = "fwd x=8x64x56x56 w=128x64x3x3 pad=1 dtype=f16 layout=nhwc\nwgrad x=1x3x9x9 w=3x3x1x1\n"
    (nullgpu.folder / "specs.txt").write_text(specs)
    rows = sample("fwd", "-n", 200, "--around", "specs.txt")
    for name, centre in {"n": 8, "c": 64, "k": 128, "in_h": 56}.items():
        assert centre / 2 <= rows[name].min() < centre < rows[name].max() <= centre * 2
    assert set(zip(rows.kernel_h, rows.dtype, rows.layout)) == {(3, "f16", "nhwc")}


def test_the_table_has_the_true_time_of_each_candidate(nullgpu, build):
    nullgpu.run(build.analyze, "sweep", "dgrad", "-n", 3, *SMALL, *QUICK)
    rows = pandas.read_csv(nullgpu.folder / "dgrad.features.csv")
    assert rows.spec.nunique() == 3 and not rows.duplicated(["spec", "choice"]).any()
    # The null GPU prices a choice by all of its knobs, also those that the table leaves out.
    for spec, timed in rows[(rows.status == "ok") & rows.choice.str.contains("=")].groupby("spec"):
        costs = nullgpu.costs(spec, list(timed.choice))
        assert len(timed) > 1
        assert dict(zip(timed.choice, timed.time_us)) == pytest.approx(costs, rel=0.01)


def test_without_a_gpu_candidates_have_workspaces_and_no_times(sweep):
    rows = sweep("fwd", "-n", 2, *SMALL, *QUICK, "--gpu", "h100", gpu=False)
    assert set(rows.level) == {"planned"} and rows.time_us.isna().all()
    assert (rows.groupby("spec").workspace_bytes.count() > 1).all()


def test_shards_split_exactly_and_a_plain_run_merges_them(nullgpu, build, sweep):
    words = ["fwd", "-n", 6, *SMALL, *QUICK]
    command = [build.analyze, "sweep", *words, "-o", "parts.csv"]
    array = {
        f"SLURM_ARRAY_TASK_{k}": v for k, v in {"ID": 2, "MIN": 1, "MAX": 2, "COUNT": 2}.items()
    }
    first = set(nullgpu.run(*command, "--shard", "0/2").tallies.choices)
    second = set(nullgpu.run(*command, env=array).tallies.choices)
    assert first and second and not first & second and len(first | second) == 6
    assert not (nullgpu.folder / "parts.csv").exists()

    assert nullgpu.run(*command).tallies.executions == []
    merged = pandas.read_csv(nullgpu.folder / "parts.csv")
    pandas.testing.assert_frame_equal(merged, sweep(*words), atol=0.01)


def test_results_of_unlike_gpus_are_not_mixed(nullgpu, build, sweep):
    words = ["fwd", "-n", 4, *SMALL, *QUICK]
    other = {"device": {"deviceName": "Other GPU"}, "rules": [{"us": 9000}]}
    nullgpu.run(build.analyze, "sweep", *words, "--shard", "0/2", script=other)
    rows = sweep(*words)
    assert rows.device.nunique() == 1 and rows.time_us.max() < 1000
    assert rows.groupby("spec").time_us.count().min() > 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "needs an operation"),
        ("pool", "not 'pool'"),
        ("fwd -n 0", "-n: '0'"),
        ("fwd --batch 8:1", "--batch: '8:1' holds no value"),
        ("fwd --dtype f17", "'f17' is none of"),
        ("fwd -n 3 --batch 1 --size 8 --channels 8 --filters 8 --kernel 1", "only 2 valid"),
        ("fwd -o absent/out.csv", "cannot write absent/out.csv"),
    ],
)
def test_bad_usage_gets_one_line(nullgpu, build, words, cause):
    done = nullgpu.run(build.analyze, "sweep", *words.split(), check=False, gpu=False)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and cause in line
