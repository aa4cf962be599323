"""Installs as a new user does: from a clean clone, with no privileges and no CUDA on the path.

Every build here takes its objects from ccache, and so needs the last commit to be what was built.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

NOBODY = 65534
CACHE = Path(os.environ.get("CUDNNTRACE_CACHE", Path.home() / ".cache/cudnntrace"))
SCRIPT = {"rules": [{"choice": "eng0", "us": 40}, {"us": 100}]}
PROBLEM = "^fwd x=2x64x56x56 w=64x64x3x3"


def run(*command, check=True, **options):
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=3000, **options)
    if check and done.returncode != 0:
        pytest.fail(f"{words} gave {done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return done


def cmake_setting(build, name):
    return re.search(rf"^{name}:\w+=(.*)$", (build.root / "CMakeCache.txt").read_text(), re.M)[1]


class NewUser:
    """Has a clone, and a copy of the null GPU and the example in place of a GPU and a job."""

    def __init__(self, home, repo, build):
        self.home = home
        self.clone = home / "cudnn trace"
        self.gpu = home / "gpu"
        run("git", "clone", "--quiet", "--no-local", repo, self.clone)
        self.gpu.mkdir()
        for file in [*build.nullgpu.glob("lib*.so*"), build.resnet50_convs]:
            shutil.copy(file, self.gpu)
        (self.gpu / "script.json").write_text(json.dumps(SCRIPT))
        (home / "tmp").mkdir()
        # What makes a build compile with the very flags of the main one.
        self.like_main_build = {
            "CXX": cmake_setting(build, "CMAKE_CXX_COMPILER"),
            "CMAKE_ARGS": "-DCUDNNTRACE_WERROR=" + cmake_setting(build, "CUDNNTRACE_WERROR"),
            "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
            "CCACHE_BASEDIR": str(home),
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_REMOTE_STORAGE": f"file:{home.parent}/objects",
        }
        # How to reach the package index; and the locale, which is part of ccache's key.
        kept = re.compile("^PIP_|PROXY$|CERT|CA_BUNDLE|^LANG$|^LC_|^PYTHONCOERCECLOCALE$", re.I)
        self.variables = {k: v for k, v in os.environ.items() if kept.search(k)}
        self.variables |= self.like_main_build | {
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "PATH": "/usr/bin:/bin",
            "CUDNNTRACE_CACHE": str(CACHE),
        }

    def run(self, *command, env=None, cwd=None, **options):
        if os.geteuid() == 0:
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        return run(*command, env=self.variables | (env or {}), cwd=cwd or self.home, **options)

    def pip_install(self, name, requirement):
        environment = self.home / name
        self.run("python3", "-m", "venv", environment)
        self.run(environment / "bin/pip", "install", "--quiet", requirement)
        return environment

    def compiled_files(self):
        lines = self.run("ccache", "--print-stats").stdout.splitlines()
        return int(dict(line.split("\t") for line in lines)["cache_miss"])

    def do_the_main_job(self, prefix, plain_preload=False):
        folder = Path(self.run("mktemp", "-d", "-t", "my job.XXXX").stdout.strip())
        libraries = [self.gpu, prefix / "lib"] if plain_preload else [self.gpu]
        variables = {
            "PATH": f"{prefix}/bin:/usr/bin:/bin",
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
            "NULLGPU": "1",
            "NULLGPU_SCRIPT": str(self.gpu / "script.json"),
        }
        launcher = "env LD_PRELOAD=libcudnntrace.so" if plain_preload else "cudnn-trace run --"
        job = [self.gpu / "resnet50_convs", "--batch", 2]
        self.run(*launcher.split(), *job, env=variables, cwd=folder)
        options = ["--model", "resnet50", "--filter", PROBLEM, "--json", "-"]
        done = self.run("cudnn-analyze", "traces/", *options, env=variables, cwd=folder)
        report = json.loads(done.stdout)
        [problem] = report["models"][0]["problems"]
        assert (report["level"], problem["calls"]) == ("measured", 9)
        times = [problem[role]["time_us"] for role in ("selected", "best")]
        assert times == pytest.approx([100, 40], abs=0.1)
        return folder


@pytest.fixture(scope="module")
def user(repo, build):
    """Also has the packages of tools/package, whose build hands ccache's objects on to the user."""
    if not (CACHE / "runtime/complete").exists():
        pytest.skip("the portable packages need tools/setup package")
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="cudnntrace-") as top:
        home = Path(top) / "new user"
        home.mkdir()
        user = NewUser(home, repo, build)
        variables = os.environ | user.like_main_build | {"CCACHE_RESHARE": "1"}
        variables["CUDNNTRACE_BUILD_DIR"] = str(build.root)
        run(user.clone / "tools/package", home / "dist", env=variables)
        run("git", "-C", user.clone, "clean", "-dxfq")
        if os.geteuid() == 0:
            run("chown", "-R", f"{NOBODY}:{NOBODY}", top)
        headers = cmake_setting(build, "CUDNN_INCLUDE_DIR")
        if user.run("test", "-r", headers, check=False).returncode != 0:
            pytest.skip(f"an ordinary user cannot read {headers}; run the tests as one")
        yield user


@pytest.fixture(scope="module")
def wheel(user):
    [wheel] = user.home.glob("dist/*.whl")
    return wheel


@pytest.fixture(scope="module")
def from_wheel(user, wheel):
    return user.pip_install("wheel env", wheel)


def test_the_wheel_is_manylinux_2_28_and_holds_only_our_files(wheel):
    assert wheel.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    shown = " ".join(run(CACHE / "package/bin/auditwheel", "show", wheel).stdout.split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)_', shown)[1]) <= 28
    names = {
        Path(file.filename).name for file in zipfile.ZipFile(wheel).filelist if not file.is_dir()
    }
    assert {name for name in names if not name.endswith((".py", ".proto"))} == {
        *("cudnn-analyze", "cudnn-trace", "libcudnntrace.so", "cudnntrace.h", "py.typed"),
        *("LICENSE", "NOTICE", "METADATA", "WHEEL", "RECORD"),
    }


def test_the_wheel_does_the_main_job(user, from_wheel):
    user.do_the_main_job(from_wheel)
    code = "import cudnntrace, importlib.metadata as m; print(m.version('cudnntrace'))"
    version = user.run(from_wheel / "bin/python", "-c", code).stdout.strip()
    for program in ("cudnn-analyze", "cudnn-trace"):
        assert user.run(from_wheel / "bin" / program, "--version").stdout.split()[-1] == version


def test_the_wheel_runs_on_glibc_2_28_alone(from_wheel, tmp_path):
    [libraries] = CACHE.glob("runtime/*/sysroot/lib64")
    old = [libraries / "ld-2.28.so", "--inhibit-cache", "--library-path", libraries]
    (tmp_path / "shim.so").symlink_to(from_wheel / "lib/libcudnntrace.so")
    shim = {"LD_PRELOAD": "./shim.so", "LD_BIND_NOW": "1"}
    for program in ("cudnn-analyze", "cudnn-trace"):
        loaded = run(*old, "--list", from_wheel / "bin" / program, env=shim, cwd=tmp_path).stdout
        assert {Path(path).parent for path in re.findall(r"=> (/.*) \(", loaded)} == {libraries}
    sweep = ["sweep", "fwd", "-n", 5, "--no-replay", "-o", "-"]
    analyze = from_wheel / "bin/cudnn-analyze"
    done = run(*old, analyze, *sweep, env=shim, cwd=tmp_path)
    assert done.stdout == run(analyze, *sweep, cwd=tmp_path).stdout
    assert "LD_PRELOAD" not in done.stderr


def test_the_wheel_traces_pytorch_by_its_markers(from_wheel, nullgpu, torch_python):
    code = """
import cudnntrace, torch
assert cudnntrace.is_tracing()
layer, x = torch.nn.Conv2d(8, 8, 3, device="cuda"), torch.empty(1, 8, 9, 9, device="cuda")
with cudnntrace.model("outer"):
    with cudnntrace.model("inner"):
        layer(x)
    for _ in range(2):
        layer(x), layer(x), cudnntrace.step()
layer(x)
"""
    [packages] = from_wheel.glob("lib/python*/site-packages")
    launcher = [from_wheel / "bin/cudnn-trace", "run", "--name", "rest", "--"]
    nullgpu.run(*launcher, torch_python, "-B", "-c", code, env={"PYTHONPATH": packages})
    done = nullgpu.run(from_wheel / "bin/cudnn-analyze", "traces", "--json", "-", gpu=False)
    models = {model["name"]: model for model in done.json()["models"]}
    assert {name: model["calls"] for name, model in models.items()} == {
        "outer": 4,
        "inner": 1,
        "rest": 1,
    }
    assert (models["outer"]["steps"], models["outer"]["level"]) == (2, "planned")


def test_pip_installs_from_a_git_url(user):
    environment = user.pip_install("git env", "git+" + user.clone.as_uri())
    assert user.compiled_files() == 0
    user.do_the_main_job(environment)


def test_cmake_installs_for_plain_ld_preload(user):
    prefix, build = user.home / "my prefix", user.clone / "build"
    options = ["-DCUDNNTRACE_TESTS=OFF", user.variables["CMAKE_ARGS"]]
    user.run("cmake", "-S", user.clone, "-B", build, "-G", "Ninja", *options)
    user.run("cmake", "--build", build)
    assert user.compiled_files() == 0
    done = user.run("cmake", "--install", build, "--prefix", prefix)
    assert f'export LD_LIBRARY_PATH="{prefix}/lib' in done.stdout
    shutil.rmtree(build)
    user.do_the_main_job(prefix, plain_preload=True)


def test_the_archive_serves_c_programs_and_protoc(user):
    [archive] = user.home.glob("dist/*.tar.gz")
    user.run("tar", "xf", archive)
    prefix = user.home / archive.name.removesuffix(".tar.gz")
    folder = user.do_the_main_job(prefix, plain_preload=True)
    [trace] = folder.glob("traces/*.trace")
    with trace.open("rb") as stream:
        options = ["-I", prefix / "share/cudnntrace", "--decode=cudnntrace.Trace"]
        options.append("proto/trace.proto")
        assert "resnet50_convs" in user.run("protoc", *options, stdin=stream).stdout
    source = "#include <cudnntrace.h>\nint main(void) { cudnntrace_step(); return 0; }\n"
    user.run("cc", "-I", prefix / "include", "-xc", "-", "-o", "marked", input=source)
    user.run("./marked")


def test_a_source_build_names_the_packages_that_it_lacks(user):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "yaml-cpp")]
    old = user.home / "old cuda"
    old.mkdir()
    (old / "cuda.h").write_text("#define CUDA_VERSION 12040\n")
    options = [*hidden, f"-DCUDA_INCLUDE_DIR={old}", "-DCUDNNTRACE_TESTS=OFF", "-G", "Ninja"]
    done = user.run("cmake", "-S", user.clone, "-B", "lacking", *options, check=False)
    message = " ".join(done.stderr.split())
    assert done.returncode != 0
    assert "apt-get install libfmt-dev libyaml-cpp-dev" in message
    assert "conda-forge fmt yaml-cpp" in message and "nvidia-cuda-runtime==13" in message
