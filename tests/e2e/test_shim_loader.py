"""Each caller reaches the cuDNN that it would reach without the shim, however it is loaded."""

import ctypes
import os
import shutil
import sys

import pytest
from tracing import only_warning, records

LOAD_PLUGINS = """
import ctypes as c, sys
plugins = [c.CDLL(path, int(mode)) for path, mode in zip(sys.argv[1::2], sys.argv[2::2])]
for _ in range(2):
    for number, plugin in enumerate(plugins, 1):
        words = [b"", b"model=plugin%d" % number, b"calls=%d" % number]
        plugin.run_client(3, (c.c_char_p * 3)(*words))
"""
RUN = """
import ctypes as c, _ctypes, os, sys
def run(plugin, *actions):
    words = [b"", *(action.encode() for action in actions)]
    plugin.run_client(len(words), (c.c_char_p * len(words))(*words))
"""


def plugins_of(tracer):
    return [tracer.clients / f"libplugin_cudnn{name}.so" for name in ("7", "_renamed")]


def test_a_library_that_is_loaded_privately(tracer):
    tracer.python(LOAD_PLUGINS, tracer.clients / "libplugin_cudnn7.so", ctypes.RTLD_LOCAL)
    assert tracer.versions_and_calls() == {"plugin1": (7605, 2)}


def test_two_wheels_each_keep_their_own_copy(tracer):
    plugins = plugins_of(tracer)
    tracer.python(LOAD_PLUGINS, plugins[0], ctypes.RTLD_LOCAL, plugins[1], ctypes.RTLD_LOCAL)
    assert tracer.versions_and_calls() == {"plugin1": (7605, 2), "plugin2": (7501, 4)}
    paths = {environment["cudnn_path"] for environment in records(tracer.trace(), "environment")}
    assert paths == {f"{tracer.clients}/libcudnn{name}.so.7" for name in ("", "-1a2b3c")}


@pytest.mark.parametrize(("library", "version"), [(".so.8", 7605), ("-1a2b3c.so.7", 7501)])
def test_a_global_cudnn_wins_only_where_it_would_without_the_shim(tracer, library, version):
    code = f"import ctypes; ctypes.CDLL('{tracer.clients}/libcudnn{library}', ctypes.RTLD_GLOBAL)"
    tracer.python(code + LOAD_PLUGINS, tracer.clients / "libplugin_cudnn7.so", ctypes.RTLD_LOCAL)
    assert tracer.versions_and_calls() == {"plugin1": (version, 2)}


def test_dlsym_on_a_renamed_cudnn_7(tracer):
    library = tracer.clients / "libcudnn-1a2b3c.so.7"
    tracer.scenario("legacy_one_algorithm", 0, 0, library=library, gpu=False)
    assert tracer.versions_and_calls() == {"shim_scenarios": (7501, 2)}
    assert tracer.problem()["offered"] == ["IMPLICIT_GEMM"]


@pytest.mark.parametrize("mode", ["absent", "RTLD_LOCAL", "RTLD_GLOBAL"])
def test_other_look_ups_are_not_disturbed(tracer, mode):
    load = f"c.CDLL('{tracer.clients}/libcudnn.so.7', c.{mode})"
    code = (
        f"import ctypes as c; library = {'c.CDLL(None)' if mode == 'absent' else load}\n"
        f"c.CDLL('{tracer.clients}/liblookups.so').show_lookups(c.c_void_p(library._handle))"
    )
    plain = tracer.nullgpu.run(sys.executable, "-c", code, gpu=False).stdout
    assert "default lookups_own_symbol: found=1" in plain
    assert tracer.python(code).stdout == plain
    assert not tracer.traces()


def test_a_hook_with_no_cudnn_behind_it_refuses(tracer):
    done = tracer.python(f"import ctypes; ctypes.CDLL('{tracer.clients}/liblookups.so').probe()")
    assert done.stdout == "refused\n" and "no loaded cuDNN has it" in only_warning(done)


def test_a_global_cudnn_that_comes_later_takes_no_bound_client(tracer):
    code = (
        "plugin = c.CDLL(sys.argv[1]); c.CDLL(sys.argv[2], c.RTLD_GLOBAL); run(plugin, 'calls=2')"
    )
    tracer.python(RUN + code, plugins_of(tracer)[0], tracer.clients / "libcudnn-1a2b3c.so.7")
    assert tracer.versions_and_calls() == {"python": (7605, 2)}


def test_a_plugin_in_the_place_of_an_unloaded_one_keeps_its_own_cudnn(tracer):
    code = """
for library in ["libstdc++.so.6", *sys.argv[3:]]: c.CDLL(library)
for number, path in enumerate(sys.argv[1:3] * 2):
    plugin = c.CDLL(path)
    run(plugin, f"model=plugin{number}", "calls=2")
    print(c.cast(plugin.run_client, c.c_void_p).value)
    _ctypes.dlclose(plugin._handle)
    assert path not in open("/proc/self/maps").read()
"""
    copies = [tracer.clients / f"libcudnn{name}.so.7" for name in ("", "-1a2b3c")]
    addresses = tracer.python(RUN + code, *plugins_of(tracer), *copies).stdout.split()
    assert len(set(addresses)) < 4
    versions = [
        version for version, _ in dict(sorted(tracer.versions_and_calls().items())).values()
    ]
    assert versions == [7605, 7501, 7605, 7501]


def test_a_guess_between_two_copies_gets_a_warning(tracer):
    code = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]][-1].probe()"
    done = tracer.python(code, *plugins_of(tracer), tracer.clients / "liblookups.so")
    assert done.stdout == "accepted\n"
    assert only_warning(done).endswith(f"it goes to {tracer.clients}/libcudnn.so.7")


def test_a_fifth_copy_works_and_gets_a_warning(tracer):
    original = tracer.clients / "libcudnn.so.7"
    copies = [shutil.copy(original, tracer.folder / f"libcudnn-{n}.so.7") for n in range(5)]
    code = """
import ctypes as c, sys
for cudnn in map(c.CDLL, sys.argv[1:]):
    handle = c.c_void_p()
    assert cudnn.cudnnCreate(c.byref(handle)) == cudnn.cudnnSetStream(handle, None) == 0
"""
    assert only_warning(tracer.python(code, *copies)).endswith(f"not traced in {copies[4]}")


def test_a_later_tool_that_hooks_dlsym_still_sees_look_ups(tracer):
    code = RUN + "c.CDLL('libm.so.6').cos; run(c.CDLL(sys.argv[1]), 'calls=2')"
    preload = f"{tracer.build.shim}:{tracer.clients}/libother_tool.so"
    command = sys.executable, "-c", code, plugins_of(tracer)[0]
    assert "saw cos\n" in tracer.nullgpu.run(*command, gpu=False, preload=preload).stdout
    assert tracer.versions_and_calls() == {"python": (7605, 2)}


@pytest.mark.parametrize("how", ["RTLD_DEEPBIND", "dlmopen"])
def test_a_client_out_of_reach_runs_and_is_explained(tracer, how):
    load = {
        "RTLD_DEEPBIND": f"plugin = c.CDLL(sys.argv[1], {os.RTLD_DEEPBIND})",
        "dlmopen": "dlmopen = c.CDLL(None).dlmopen; dlmopen.restype = c.c_void_p\n"
        "plugin = c.CDLL('', handle=dlmopen(c.c_long(-1), sys.argv[1].encode(), os.RTLD_NOW))",
    }[how]
    code = f"{RUN}{load}\nrun(plugin, 'calls=2')"
    kind, said = tracer.notes_of(sys.executable, "-c", code, plugins_of(tracer)[0])
    assert kind == "idle" and how in said
