"""python -m benchmarks.gpu: the GPU's tests, and a published-size SCAE step on each path."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmarks.plain_scae import plain_losses
from benchmarks.scae import BATCH, placed, published_scae
from datamodules.images import Batch
from datamodules.mnist import MNIST
from lightning_modules.optimisation import TensorFlowRMSprop

TESTS = "tests/gpu", "tests/test_triton_likelihood.py"
TEST_SECONDS = 390  # which leaves the benchmarks three of the ten minutes
WARM_UP_STEPS, TIMED_STEPS, PAPER_STEPS = 10, 100, 300_000
PEER = "plain SCAE"
PATHS = PEER, "dense", "triton", "triton, compiled"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    out = parser.parse_args(arguments).out
    if not torch.cuda.is_available():
        sys.exit("error: PyTorch sees no GPU, so nothing was checked")

    results: dict[str, Any] = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__}
    results |= {"tests": run_tests(), "scae_step": {}}
    seconds = {}
    for path in PATHS:
        out.write_text(json.dumps(results, indent=2) + "\n")  # in case this path fails
        seconds[path] = step_seconds(path, torch.device("cuda"))
        results["scae_step"][path] = {
            "milliseconds": round(1e3 * seconds[path], 2),
            "times_the_plain_scae": round(seconds[PEER] / seconds[path], 1),
            "minutes_for_the_papers_steps": round(PAPER_STEPS * seconds[path] / 60),
        }
    out.write_text(json.dumps(results, indent=2) + "\n")
    print(out.read_text())
    sys.exit(0 if results["tests"]["passed"] else 1)


def run_tests() -> dict[str, Any]:
    words = sys.executable, "-m", "pytest", "--quiet", "--numprocesses=4", *TESTS
    try:
        process = subprocess.run(words, stdout=subprocess.PIPE, text=True, timeout=TEST_SECONDS)
    except subprocess.TimeoutExpired:
        return {"passed": False, "summary": [f"not done after {TEST_SECONDS} s"]}
    print(process.stdout)
    *lines, totals = process.stdout.splitlines()
    failures = [line for line in lines if line.startswith(("FAILED", "ERROR"))]
    return {"passed": process.returncode == 0, "summary": [*failures, totals]}


def step_seconds(path: str, device: torch.device) -> float:
    """Views, losses, gradients and the update in float32, without Lightning's loop around them."""
    model, digits = published_scae().to(device), MNIST(embedded=True).splits.train
    model.triton = "triton" in path
    digits.keep_on(device)
    batch = digits.__getitems__(list(range(BATCH)))
    optimiser = TensorFlowRMSprop(model.parameters(), lr=3e-5, momentum=0.9, eps=0.01 / BATCH**2)
    losses: Callable[[Batch], dict[str, Tensor]] = model.losses
    if path == PEER:
        losses = lambda batch: plain_losses(model, placed(model, batch))  # noqa: E731
    elif "compiled" in path:
        losses = torch.compile(losses, mode="reduce-overhead")

    wait = partial(torch.get_device_module(device).synchronize, device)
    for steps in WARM_UP_STEPS, TIMED_STEPS:
        wait()
        started = time.perf_counter()
        for _ in range(steps):
            torch.compiler.cudagraph_mark_step_begin()
            optimiser.zero_grad()
            torch.stack(list(losses(batch).values())).sum().backward()
            optimiser.step()
    wait()
    return (time.perf_counter() - started) / TIMED_STEPS


if __name__ == "__main__":
    main()
