"""For tests/shim/benchmark: runs a ResNet-50 step for each line of input, and prints its CPU time.

The line `plain` first binds PyTorch straight to cuDNN, and `hooked` binds it to the shim again.
"""

import argparse
import ctypes as c
import functools
import mmap
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import train

WARM_UP_STEPS = 5


def mapping_of(name):
    """A library's path, and its addresses."""
    found = re.findall(
        rf"^(\w+)-(\w+) [^/\n]*(.*/{name})$", Path("/proc/self/maps").read_text(), re.M
    )
    return found[0][2], range(int(found[0][0], 16), int(found[-1][1], 16))


@functools.cache
def bindings():
    """PyTorch's pointers to the hooks, each with its two values."""
    (path, pytorch), (_, shim) = mapping_of("libtorch_cuda.so"), mapping_of("libcudnntrace.so")
    libc, cudnn = c.CDLL("libc.so.6"), c.c_void_p(c.CDLL("libcudnn.so.9")._handle)
    libc.dlvsym.restype = c.c_void_p  # Unlike dlsym, it is not hooked.
    table = subprocess.check_output(["readelf", "-rW", path])
    found = []
    for offset, name in re.findall(rb"^(\w+) .* (cudnn\w+)@", table, re.M):
        address = pytorch.start + int(offset, 16)
        pointer = c.c_uint64.from_address(address)
        if pointer.value in shim:
            page = c.c_void_p(address - address % mmap.PAGESIZE)
            assert libc.mprotect(page, 1, mmap.PROT_READ | mmap.PROT_WRITE) == 0
            real = libc.dlvsym(cudnn, name, b"libcudnn.so.9")
            found.append((pointer, {"hooked": pointer.value, "plain": real}))
    assert found
    return found


def shift_heap():
    """Where blocks happen to lie changes a step's time by as much as the shim does."""
    chance, malloc = random.Random(os.environ["PYTHONHASHSEED"]), c.CDLL("libc.so.6").malloc
    for _ in range(chance.randrange(1000)):
        malloc(chance.randrange(600))


def main():
    shift_heap()
    settings = {"layout": "nchw", "precision": "fp32", "mode": "train", "benchmark": False}
    job = train.Job(argparse.Namespace(model="resnet50", batch=32, **settings))
    # The backward pass's thread starts later, and so takes this core too.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for _ in range(WARM_UP_STEPS):
        job.step()
    for how in map(str.strip, sys.stdin):
        for pointer, values in bindings() if how else []:
            pointer.value = values[how]
        start = time.process_time()
        job.step()
        print(time.process_time() - start, flush=True)


if __name__ == "__main__":
    main()
