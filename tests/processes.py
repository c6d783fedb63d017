"""Real processes that start at once, being forked from a server that has done the imports."""

import multiprocessing
import os
import socket
from contextlib import contextmanager

import pytest

from tests.helpers import skip_figures, skip_report, train

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(
    [
        "tests.processes",
        "tests.interruptions",
        "uvl.training.command",
        "lightning_modules.scae",
    ]
)
PATIENCE = 300  # seconds


@contextmanager
def running(arguments, environments=({},), function=train):
    """Start one process for each environment, and kill any that outlives the block."""
    processes = [SERVER.Process(target=_call, args=(function, arguments, e)) for e in environments]
    try:
        for process in processes:
            process.start()
        yield processes
    finally:
        for process in processes:
            if process.is_alive():
                process.kill()
                process.join()


def statuses(processes):
    for process in processes:
        process.join(PATIENCE)
    return [process.exitcode for process in processes]


def run(arguments, environments=({},), function=train):
    with running(arguments, environments, function) as processes:
        assert statuses(processes) == [0] * len(processes)


def as_torchrun(ranks):
    """The environments that torchrun gives its processes on one node."""
    shared = _meeting_place() | {"TORCHELASTIC_RUN_ID": "test", "GROUP_RANK": 0}
    shared |= {"WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
    return [shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in range(ranks)]


def as_slurm(nodes):
    """The environments that srun gives one task on each node."""
    shared = _meeting_place() | {"SLURM_NTASKS": nodes, "SLURM_NNODES": nodes, "SLURM_LOCALID": 0}
    shared |= {"SLURM_JOB_ID": 1, "SLURM_JOB_NAME": "test", "SLURM_NTASKS_PER_NODE": 1}
    return [shared | {"SLURM_PROCID": node, "SLURM_NODEID": node} for node in range(nodes)]


def _meeting_place():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": probe.getsockname()[1]}


def _call(function, arguments, environment):
    os.environ.update({name: str(value) for name, value in environment.items()})
    skip_figures(pytest.MonkeyPatch())
    skip_report(pytest.MonkeyPatch())
    function(*arguments)
