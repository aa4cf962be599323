"""The shim records real clients and releases in full, and says why where it records nothing."""

import re
import shutil
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from cudnn_releases import RELEASES, cudnn_frontend, cudnn_release
from tracing import count_calls, records

UNUSUAL_LEGACY = {
    "fwd x=2x8x9x12 w=16x4x3x3 pad=1x2 stride=2x1 dilation=1x2 dtype=f16 layout=nhwc"
    " align=8x32x32 beta=0.5 api=legacy math=tensor_op",
    "dgrad x=2x8x9x12 w=16x4x3x3 pad=1x2 stride=2x1 dilation=1x2 dtype=f16 layout=nhwc"
    " align=8x32x32 api=legacy math=tensor_op",
    "wgrad x=2x8x9x12 w=16x4x3x3 pad=1x2 stride=2x1 dilation=1x2 dtype=f16 layout=nhwc"
    " align=32x32x8 alpha=0.5 beta=1 api=legacy math=tensor_op",
    "fwd x=1x2x4x5x6 w=3x2x1x2x3 pad=0 stride=1 dilation=1 dtype=f64 layout=nchw mode=conv"
    " alpha=2 api=legacy",
    "fwd x=2x4x6x6 w=8x4x3x3 pad=0 stride=1 dilation=1 dtype=f32 layout=nchw beta=0.5 bias=f32"
    " act=relu api=legacy",
    "graph ops=bias_grad x=2x8x4x4 dtype=f32 api=legacy",
}


def real_cudnn_folder(build):
    cache = (build.root / "CMakeCache.txt").read_text()
    return Path(re.search("REAL_CUDNN_LIBRARY:FILEPATH=(.*)", cache)[1]).parent


def test_verbose_says_what_was_hooked_and_where_the_trace_goes(tracer):
    kind, said = tracer.notes_of(tracer.clients / "shim_client", "calls=1")
    assert kind == "trace" and f"recording into {tracer.trace()}" in said
    assert f"functions of cuDNN 8000 in {tracer.clients}/libcudnn.so.8" in said


def test_cudnn_was_never_loaded(tracer):
    assert tracer.notes_of(shutil.which("true"))[0] == "absent"


def test_cudnn_is_linked_statically(tracer):
    kind, said = tracer.notes_of(tracer.clients / "static_client", "calls=3")
    assert kind == "static" and "linked statically into the program" in said


def test_the_code_of_real_cudnn_is_recognized_inside_another_library(tracer):
    library = tracer.folder / "libframework.so"
    library.symlink_to(real_cudnn_folder(tracer.build) / "libcudnn_graph.so.9")
    kind, said = tracer.notes_of(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{library}')")
    assert kind == "static" and f"linked statically into {library}" in said


def test_cudnn_was_loaded_and_ran_no_convolution(tracer):
    assert tracer.notes_of(tracer.clients / "shim_client", "calls=0")[0] == "idle"
    analysis = tracer.analyze(check=False)
    assert analysis.returncode == 2 and "was loaded and ran no convolution" in analysis.stderr


def test_cudnn_could_not_start(tracer):
    tracer.client("calls=1", check=False, TINY_CUDNN_HAS_NO_GPU=1)
    assert "cudnnCreate failed with status 9" in tracer.analyze(check=False).stderr


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["-u", "-X", "utf8", "-Wignore", "src/my train.py", "--model", "x.py"], "my train"),
        (["-Bm", "src.fit"], "fit"),
        (["src"], "src"),
        (["src/spawn.py"], "spawn"),
        (["-c", "import src.fit"], "python"),
    ],
)
def test_the_model_is_named_after_the_script(tracer, words, name):
    call = (
        f"import ctypes as c; plugin = c.CDLL('{tracer.clients}/libplugin_cudnn7.so');"
        " plugin.run_client(2, (c.c_char_p * 2)(b'', b'calls=1'))"
    )
    spawn = (
        f"import multiprocessing as m\nif __name__ != '__main__': {call}\n"
        "else: m.get_context('spawn').Process().start()"
    )
    (tracer.folder / "src").mkdir()
    for script in ("my train", "fit", "__main__", "spawn"):
        (tracer.folder / f"src/{script}.py").write_text(spawn if script == "spawn" else call)
    tracer.run(sys.executable, *words)
    assert records(tracer.trace(), "site")[0]["model"] == {"name": name}


def test_markers_name_models_and_count_steps(tracer):
    actions = ["step", "calls=1", "model=a", *["step", "threads=2", "shared=2"] * 3]
    tracer.client(*actions, "model=", "step", "calls=1", CUDNNTRACE_MODEL="job")
    found = {name: (model["steps"], model["calls"]) for name, model in tracer.models().items()}
    assert found == {"job": (2, 2), "a": (3, 12)}


def test_markers_do_nothing_without_the_shim(tracer):
    tracer.nullgpu.run(tracer.clients / "shim_client", "model=a", "step", "calls=1", gpu=False)
    assert not tracer.traces()


def test_the_marker_header_is_plain_c(repo):
    strict = ["-std=c89", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Dinline=__inline__"]
    header = repo / "shim/include/cudnntrace.h"
    subprocess.run(["cc", *strict, "-fsyntax-only", "-xc", header], check=True)


def test_no_variable_but_the_listed_ones_reaches_the_trace(tracer):
    tracer.client("calls=1", "model=", API_TOKEN="s3cr3t")
    assert b"s3cr3t" not in tracer.trace().read_bytes()


def specs_of(tracer):
    return {problem["spec"].split(" id=")[0] for problem in tracer.model()["problems"]}


def test_legacy_descriptors_are_recorded_in_full(tracer, repo):
    script = repo / "tests/e2e/unusual_calls.py"
    unchecked = {"check_buffers": False}
    tracer.run(sys.executable, script, "libcudnn.so.9", "legacy", gpu=True, script=unchecked)
    assert specs_of(tracer) == UNUSUAL_LEGACY
    (find,) = records(tracer.trace(), "preparation")
    assert find["kind"] == "FIND" and find["count"] > 0


def test_each_change_to_a_legacy_descriptor_is_noticed(tracer):
    tracer.scenario("changing_descriptors", script={"check_buffers": False})
    assert (count_calls(tracer.trace()), len(records(tracer.trace(), "problem"))) == (11, 10)


def test_every_setter_of_those_descriptors_in_cudnn_is_hooked(build):
    def setters(library):
        symbols = subprocess.run(["nm", "-D", library], capture_output=True, text=True).stdout
        return set(re.findall(r"T (cudnnSet(?:Tensor.d|Filter|Convolution)\w*)", symbols))

    assert setters(build.shim) == setters(build.nullgpu / "libcudnn.so.9") != set()


def check_graph_calls(tracer, repo, **env):
    script = repo / "tests/e2e/unusual_calls.py"
    unchecked = {"check_buffers": False}
    done = tracer.run(
        sys.executable, script, "libcudnn.so.9", "graph", gpu=True, script=unchecked, **env
    )
    shape = "x=2x16x8x8 w=32x16x3x3"
    usual = "stride=1 dilation=1 dtype=f16 layout=nhwc"
    assert specs_of(tracer) == {
        f"fwd {shape} pad=1x2 {usual} post_pad=0x1",
        f"fwd {shape} pad=1 {usual} align=16x32x32 mode=conv beta=0.5",
        f"graph ops=conv_fwd+add+add+relu_fwd {shape} dtype=f16",
    }
    traced = Counter(problem["selected"]["id"] for problem in tracer.model()["problems"])
    assert traced == Counter(event.choice for event in done.tallies.executions)


def test_graphs_are_recorded_in_full(tracer, repo):
    check_graph_calls(tracer, repo)


def check_bad_arguments(tracer, repo, library, **env):
    words = [sys.executable, "-B", repo / "tests/e2e/shim_scenarios.py", library, "bad_arguments"]
    plain = tracer.nullgpu.run(*words, gpu=False, env=env).json()
    assert sum(not answer.endswith(": ") for answer in plain) > 60
    assert tracer.run(*words, **env).json() == plain


def test_bad_arguments_get_the_answer_and_message_of_real_cudnn(tracer, repo):
    check_bad_arguments(tracer, repo, tracer.build.nullgpu / "libcudnn.so.9")


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_legacy_calls_of_other_releases(tracer, repo, release):
    """With no GPU there is no handle, so cuDNN refuses each call, and that is what is recorded."""
    folder = cudnn_release(release)
    library = folder / f"libcudnn.so.{release[0]}"
    script = repo / "tests/e2e/unusual_calls.py"
    tracer.run(sys.executable, script, library, "legacy", LD_LIBRARY_PATH=folder)
    (environment,) = records(tracer.trace(), "environment")
    assert environment == {"cudnn_version": RELEASES[release], "cudnn_path": str(library)}
    bad_param = 3 if release < "9" else 2000
    assert [site["status"] for site in records(tracer.trace(), "site")] == [bad_param] * 6
    assert count_calls(tracer.trace()) == 6
    problems = records(tracer.trace(), "problem")
    assert [p.get("op", "FWD") for p in problems] == [
        "FWD",
        "DGRAD",
        "WGRAD",
        "FWD",
        "FWD",
        "GRAPH",
    ]
    assert (problems[0]["groups"], problems[0]["math_type"], problems[0]["beta"]) == (2, 1, 0.5)
    check_bad_arguments(tracer, repo, library, LD_LIBRARY_PATH=folder)


def test_a_renamed_copy_of_real_cudnn_9(tracer, repo):
    folder = real_cudnn_folder(tracer.build)
    library = shutil.copy(folder / "libcudnn.so.9", tracer.folder / "libcudnn-1a2b3c.so.9")
    script = repo / "tests/e2e/unusual_calls.py"
    tracer.run(sys.executable, script, library, "legacy", LD_LIBRARY_PATH=folder)
    (environment,) = records(tracer.trace(), "environment")
    assert environment["cudnn_path"] == str(library) and environment["cudnn_version"] >= 90000
    assert count_calls(tracer.trace()) == 6


@pytest.mark.slow
def test_graphs_and_tuning_with_another_cudnn_9(tracer, repo):
    folder = cudnn_release("9.10.2.21")
    # Its heuristics end the process unless they find cuBLASLt 12. The machine's will do.
    beside = real_cudnn_folder(tracer.build)
    cublas = [*beside.glob("libcublasLt.so.1*"), *beside.glob("../../*/lib/libcublasLt.so.1*")][0]
    (tracer.folder / "libcublasLt.so.12").symlink_to(cublas)
    env = {"NULLGPU_REAL_CUDNN_DIR": folder, "LD_LIBRARY_PATH": f"{folder}:{tracer.folder}"}
    check_graph_calls(tracer, repo, **env)
    assert tracer.model()["traced_cudnn_version"] == 91002
    (tracer.folder / "tuning").write_text(
        "cudnntrace-tuning: 1\ncudnn: 9.10.2\n"
        "fwd x=2x16x8x8 w=32x16x3x3 pad=1 dtype=f16 layout=nhwc -> eng0{}\n"
    )
    unchecked = {"check_buffers": False}
    done = tracer.scenario(
        "heuristics", "plain", script=unchecked, CUDNNTRACE_TUNING="tuning", **env
    )
    assert [event.choice for event in done.tallies.executions] == ["eng0{}"]


@pytest.mark.slow
def test_cudnn_frontend_is_traced_and_steered(tracer, repo):
    def run(*words, **env):
        shutil.rmtree(tracer.folder / "traces", ignore_errors=True)
        command = sys.executable, "-B", repo / "tests/e2e/frontend_client.py", *words
        options = {"gpu": True, "script": {"check_buffers": False}}
        done = tracer.run(*command, PYTHONPATH=cudnn_frontend(), **options, **env)
        problems = sorted(tracer.model()["problems"], key=lambda problem: problem["op"])
        return problems, [event.choice for event in done.tallies.executions]

    (plain, fused), executed = run("autotune")
    assert [(p["calls"], p["trial_calls"]) for p in (plain, fused)] == [(3, 8), (3, 0)]
    assert [plain["selected"]["id"], fused["selected"]["id"]] * 3 == executed[8:]
    assert fused["operations"] == ["conv_fwd", "add", "relu_fwd"]

    (tracer.folder / "tuning").write_text(f"cudnntrace-tuning: 1\n{plain['spec']} -> {executed[6]}")
    assert executed[6] != executed[8]
    assert run(CUDNNTRACE_TUNING="tuning")[1] == [executed[6], executed[9]] * 3


@pytest.mark.slow
def test_torchrun_gives_each_rank_a_trace(tracer, torch_python):
    (tracer.folder / "fit.py").write_text(
        f"import ctypes as c; plugin = c.CDLL('{tracer.clients}/libplugin_cudnn7.so')\n"
        "plugin.run_client(2, (c.c_char_p * 2)(b'', b'calls=5'))"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    tracer.run(torch_python, *launcher, f"--master-port={port}", "fit.py")
    assert sorted(records(path, "header")[0]["rank"] for path in tracer.traces()) == [0, 1]
    assert tracer.versions_and_calls() == {"fit": (7605, 10)}


@pytest.mark.slow
def test_data_loader_workers_leave_nothing_and_cost_no_call(tracer, torch_python):
    code = """
import torch
layer = torch.nn.Conv2d(8, 8, 3, bias=False, device="cuda")
for epoch in range(2):
    for batch in torch.utils.data.DataLoader(torch.zeros(10, 8, 16, 16), 2, num_workers=2):
        layer(batch.cuda())
"""
    done = tracer.run(torch_python, "-c", code, gpu=True)
    assert "cudnntrace" not in done.stderr
    assert count_calls(tracer.trace()) == len(done.tallies.executions) == 10
