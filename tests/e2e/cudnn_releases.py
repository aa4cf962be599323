"""Other releases of real cuDNN, from NVIDIA's pip packages, for the slow tests.

    folder = cudnn_release("8.9.7.29")  # holds libcudnn.so.8 and its parts

Only the libraries that work with no GPU are kept, in ~/.cache/cudnntrace/cudnn.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

RELEASES = {"8.9.7.29": 8907, "9.10.2.21": 91002}  # with what cudnnGetVersion() answers
UNUSED_PARTS = ("libcudnn_adv",)


def cache_folder():
    return Path(os.environ.get("CUDNNTRACE_CACHE", Path.home() / ".cache/cudnntrace"))


def download_wheel(requirement, folder):
    """Skips the test where pip cannot get it."""
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-cache-dir"]
    command += ["--only-binary", ":all:", "--dest", folder, requirement]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        pytest.skip(f"cannot download {requirement}: {done.stderr[-300:]}")
    return next(Path(folder).glob("*.whl"))


def cudnn_release(version):
    """The folder of that release's libraries. The first use downloads 700 MB."""
    folder = cache_folder() / "cudnn" / version
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{version}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists():
            return folder
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            unpacked = Path(scratch) / "lib"
            unpacked.mkdir()
            with zipfile.ZipFile(download_wheel(f"nvidia-cudnn-cu12=={version}", scratch)) as wheel:
                for member in wheel.namelist():
                    name = Path(member).name
                    if name.startswith("libcudnn") and not name.startswith(UNUSED_PARTS):
                        with wheel.open(member) as source, (unpacked / name).open("wb") as target:
                            shutil.copyfileobj(source, target)
            unpacked.rename(folder)  # Last, so that a download that was cut off is taken up again.
    return folder
