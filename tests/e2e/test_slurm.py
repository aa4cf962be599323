"""--slurm, on a real one-node Slurm that the test starts on loopback."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

# They differ in size, so that none is a variant that the advice on another would try.
SPECS = [f"fwd x=2x16x{n}x{n} w=16x16x3x3 pad=1" for n in range(7, 13)]
ANALYSIS = ["--search", "heuristics", "--json", "-"]
PATH = os.environ["PATH"] + ":/usr/sbin"

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser={user}
SlurmdUser={user}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MessageTimeout=60
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=3
PartitionName=gpus Nodes=node State=UP
"""


def wait_for(condition, what):
    deadline = time.monotonic() + 240
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.3)
    return result


def free_ports():
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        return one.getsockname()[1], two.getsockname()[1]


def listening_addresses(ports):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    sockets = [row[1].split(":") for row in rows if row[3] == "0A"]
    return [
        socket.inet_ntoa(bytes.fromhex(ip)[::-1]) for ip, port in sockets if int(port, 16) in ports
    ]


class Slurm:
    def __init__(self, folder):
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": PATH}

    def ask(self, *command):
        return subprocess.run(command, env=self.variables, capture_output=True, text=True).stdout

    def drain(self):
        for job in set(self.ask("squeue", "-h", "-o", "%F").split()):
            self.ask("scancel", job)
        wait_for(lambda: not self.ask("squeue", "-h"), "the queue to empty")


@pytest.fixture(scope="module")
def slurm():
    if not shutil.which("slurmctld", path=PATH):
        pytest.skip("there is no Slurm; tools/setup slow installs it")
    host = socket.gethostname()
    # The daemons listen on the address of the machine's name.
    if socket.gethostbyname(host) != "127.0.0.1":
        pytest.skip(f"Slurm would listen beyond loopback: {host} is not 127.0.0.1")
    with ExitStack() as stack:
        # A socket's path has to be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm", dir="/tmp")))
        cluster, ports = Slurm(folder), free_ports()

        def start(*command):
            daemon = stack.enter_context(
                subprocess.Popen(command, env=cluster.variables, cwd=folder)
            )
            stack.callback(daemon.terminate)

        settings = {"host": host.split(".")[0], "ports": ports, "user": getpass.getuser()}
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, **settings))
        (folder / "munge.key").touch(mode=0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists, "munged")
        start("slurmctld", "-D")
        wait_for(lambda: listening_addresses(ports), "slurmctld")
        start("slurmd", "-D", "-N", "node")
        wait_for(lambda: cluster.ask("sinfo", "-h", "-o", "%t").strip() == "idle", "the node")
        assert listening_addresses(ports) == ["127.0.0.1"] * 2
        stack.callback(cluster.drain)
        yield cluster


def folder_of_specs(nullgpu, name):
    (nullgpu.folder / name).mkdir()
    (nullgpu.folder / name / "specs.txt").write_text("\n".join(SPECS) + "\n")
    return name


def results_of(report):
    def choice(candidate):
        time_us = candidate["time_us"] and round(candidate["time_us"], 1)
        return candidate["id"], candidate["status"], candidate["workspace_bytes"], time_us

    [model] = report["models"]
    problems = {
        problem["spec"]: [
            choice(c) for c in (problem["selected"], problem["best"], *problem["candidates"])
        ]
        for problem in model["problems"]
    }
    return (
        report["level"],
        report["device"],
        problems,
        [found["kind"] for found in model["findings"]],
    )


def task_that_ran(counts, spec):
    """The array task, as scancel names it, whose process executed the problem."""
    lines = counts.read_text().splitlines() if counts.exists() else []
    for line in lines:
        if f"cudnnBackendExecute\t{spec}" in line:
            entries = Path(f"/proc/{line.split()[0]}/environ").read_text().split("\0")
            variables = dict(entry.split("=", 1) for entry in entries if "=" in entry)
            return variables["SLURM_ARRAY_JOB_ID"], variables["SLURM_ARRAY_TASK_ID"]
    return None


@pytest.mark.slow
def test_an_array_survives_a_cancelled_task_and_reports_as_one_run(slurm, nullgpu, build):
    whole = nullgpu.run(build.analyze, folder_of_specs(nullgpu, "whole"), *ANALYSIS).json()
    folder = folder_of_specs(nullgpu, "my 100% study")
    command = [build.analyze, folder, *ANALYSIS, "--slurm", "3", "--sbatch=--partition=gpus"]

    # One problem hangs, so that its task is at work when it is cancelled.
    counts = nullgpu.folder / "counts"
    hanging = {"rules": [{"x": "2x16x8x8", "fault": "hang"}]}
    variables = nullgpu.environment(hanging, env=slurm.variables | {"NULLGPU_COUNTS": counts})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [nullgpu.launcher, *command], env=variables, cwd=nullgpu.folder, **pipes
    ) as first:
        try:
            job, task = wait_for(lambda: task_that_ran(counts, SPECS[1]), "the hanging task")
            slurm.ask("scancel", f"{job}_{task}")
            output, messages = first.communicate(timeout=300)
        finally:
            first.terminate()
    assert f"1 of 3 Slurm tasks did not finish ({task})" in messages
    [model] = json.loads(output)["models"]
    missing = {problem["spec"] for problem in model["problems"] if problem["best"] is None}
    shard = nullgpu.run(build.analyze, folder, *ANALYSIS, "--shard", f"{task}/3", "--no-replay")
    cancelled = {problem["spec"] for problem in shard.json()["models"][0]["problems"]}
    assert missing and len(cancelled) == 2

    again = nullgpu.run(*command, env=slurm.variables)
    redone = set(again.tallies.choices) & {problem["spec"] for problem in model["problems"]}
    assert missing <= redone <= cancelled
    assert results_of(again.json()) == results_of(whole)
    laptop = nullgpu.run(build.analyze, folder, *ANALYSIS, gpu=False)
    assert results_of(laptop.json()) == results_of(whole)


@pytest.mark.slow
def test_a_sweep_runs_as_an_array(slurm, nullgpu, build):
    sweep = [build.analyze, "sweep", "wgrad", "-n", 4, "--size", 8, "--search", "heuristics"]
    nullgpu.run(*sweep, "--slurm", 2, "--sbatch=-pgpus", env=slurm.variables)
    whole = nullgpu.run(*sweep, "-o", "-", "--results", "other").stdout
    tables = (whole, (nullgpu.folder / "wgrad.features.csv").read_text())
    rows = [[line.rsplit(",", 3)[0] for line in table.splitlines()] for table in tables]
    assert rows[0] == rows[1] and "measured" in rows[0][1]


@pytest.mark.slow
def test_a_refused_job_is_an_error_in_slurms_words(slurm, nullgpu, build):
    command = [build.analyze, folder_of_specs(nullgpu, "specs"), "--slurm", 2, "--sbatch=-pabsent"]
    done = nullgpu.run(*command, env=slurm.variables, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert "invalid partition" in done.stderr and "no Slurm task started" in done.stderr


def test_without_sbatch_it_says_so(nullgpu, build):
    command = [build.analyze, folder_of_specs(nullgpu, "specs"), "--slurm", 2]
    done = nullgpu.run(*command, env={"PATH": nullgpu.folder}, gpu=False, check=False)
    assert done.returncode == 2 and "is Slurm on the PATH?" in done.stderr
