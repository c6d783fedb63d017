"""Runs the GPU's tests, and times a step of the published SCAE on each path: `make gpu-check`."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

TESTS = (  # what every run relies on comes first
    "tests/lightning_modules/scae/test_gpu_kernel.py",
    *(f"tests/gpu/test_{name}.py" for name in ("default_path", "cuda_graph", "on_cuda")),
)
PYTEST = "pytest", "--verbose", "--tb=short", "--dist=load", "--maxschedchunk=1"
MOST_WORKERS = 12
TEST_RESULT = re.compile(r"\] (PASSED|FAILED|ERROR|SKIPPED) (\S+::.*\S)")
SECONDS, SHARE_FOR_TESTS = 285, 0.6
PAPER_STEPS = 300_000
PUBLISHED = (
    *("benchmarks.step_time", "--config=paper/scae_mnist", "--compile=null"),
    *("--data=benchmarks.step_time.RepeatedDigits", "--trainer.enable_progress_bar=false"),
)
PATHS = {
    "the default, in a short run": PUBLISHED,
    "the default, compiled": [*PUBLISHED, "--compile=default"],
    "no graph and no kernel": [*PUBLISHED, "--cuda_graph=false", "--model.triton=false"],
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--seconds", type=float, default=SECONDS, help="End within this time.")
    given = parser.parse_args(arguments)
    if not torch.cuda.is_available():
        sys.exit("error: PyTorch sees no GPU, so nothing was checked")
    results: dict[str, Any] = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__}
    results |= {"all_tests_ran": False, "tests": {}, "scae_step": {}}
    for _ in check(results, given.seconds):
        given.out.write_text(json.dumps(results, indent=2) + "\n")
    print(json.dumps(results["scae_step"], indent=2))
    passed = set(results["tests"].values()) <= {"passed", "skipped"}
    sys.exit(0 if passed and results["all_tests_ran"] else f"error: see {given.out}")


def check(results: dict[str, Any], seconds: float) -> Iterator[None]:
    """Fill `results` from the tests and then the timings, and yield whenever it has changed."""
    end, workers = time.monotonic() + seconds, min(MOST_WORKERS, os.cpu_count() or 1)
    yield
    pytest = [*PYTEST, f"--numprocesses={workers}", *TESTS]
    for line in output_of(pytest, SHARE_FOR_TESTS * seconds):
        if found := TEST_RESULT.search(line):
            results["tests"][found[2]] = found[1].lower()
        results["all_tests_ran"] |= bool(re.match(r"=+ .*\d+ passed.* in ", line))
        yield
    for path, words in PATHS.items():
        results["scae_step"][path] = None  # unless it ends in time
        for line in output_of(words, end - time.monotonic()):
            if found := re.match(r"([\d.]+) ms a step", line):
                minutes = round(PAPER_STEPS * float(found[1]) / 60_000, 1)
                results["scae_step"][path] = {"ms": float(found[1]), "minutes_in_all": minutes}
        yield


def output_of(module: Sequence[str], seconds: float) -> Iterator[str]:
    """Run a module and yield its lines. After `seconds`, kill it and its process group."""
    if seconds <= 0:
        return
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    words = "timeout", "--signal=KILL", str(seconds), sys.executable, "-m", *module
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                yield line
        finally:
            process.terminate()  # after Ctrl-C, which does not reach the group of `timeout`


if __name__ == "__main__":
    main()
