"""As much of the GPU path as a CPU can check. `tests/gpu` has the rest."""

import copy
import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
import torch
import yaml
from pytorch_lightning import Trainer

from benchmarks import gpu
from lightning_modules.autoencoder import Autoencoder
from lightning_modules.scae import SCAE
from lightning_modules.scae.scene import dense_log_likelihood
from lightning_modules.shared.loss_log import LossLog
from lightning_modules.shared.modes import compile_losses
from lightning_modules.staged import StagedMethod
from tests.gpu import comparison
from tests.helpers import REPOSITORY, Digits, digit_batch, fit, train
from tests.interruptions import SHORT_RUNS
from tests.recorded_graph import record_graphs
from uvl.training.command import Command
from uvl.training.devices.checked_steps import CheckedSteps
from uvl.training.devices.cuda_graph import GraphedSteps

COMPILE_FOR_H100 = """
import triton
from triton.backends.compiler import GPUTarget
from lightning_modules.scae.gpu_kernel import likelihoods_and_gradients as kernel
types = ["*fp32"] * 9 + ["fp32"] + ["i32"] * 5 + ["constexpr"] * 4
constants = {"parts": 40, "side": 12, "alpha": True, "size": 64}
source = triton.compiler.ASTSource(kernel, dict(zip(kernel.arg_names, types)), constants)
assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]
"""


@pytest.fixture(scope="module", params=SHORT_RUNS)
def ready(request, brief, tmp_path_factory):
    """A method as its config builds it, and its data."""
    flags = [*SHORT_RUNS[request.param], *brief, f"--run_dir={tmp_path_factory.mktemp('run')}"]
    cli = Command(flags)
    return cli.model, cli.datamodule.splits


def attached(method, splits):
    """Return a copy of the method, with a trainer that is not running."""
    method, data = copy.deepcopy(method), Digits()
    data.splits = copy.deepcopy(splits)
    method.trainer = Trainer(accelerator="cpu", barebones=True)
    method.trainer.datamodule, method.log = data, lambda *_, **__: None
    return method


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_gives_nearly_the_same_losses(ready, dtype):
    terms = []
    for mixed in False, True:
        torch.manual_seed(0)
        method = attached(*ready)
        with torch.autocast("cpu", dtype, enabled=mixed):
            terms.append(
                {name: float(t.detach()) for name, t in method.losses(digit_batch(16)).items()}
            )
    assert terms[1] == pytest.approx(terms[0], rel=0.1, abs=0.05)


def test_a_step_reads_no_value_on_the_host(ready, monkeypatch):
    """A meta tensor has no values, so whatever would wait for one fails."""
    method = attached(*ready).to("meta")
    split = method.trainer.datamodule.splits.train
    split.keep_on(method.device)
    for counter in "current_epoch", "global_step":  # the first step of an epoch may wait
        monkeypatch.setattr(Trainer, counter, 1)
    for number in range(len(method.stages) if isinstance(method, StagedMethod) else 1):
        method.stage_number = number
        method.loss_log = LossLog()  # a change of terms waits once, to check the old ones
        loss = method.training_step(split.__getitems__([0, 1, 2, 3]), 0)
        loss.backward()
        method.on_before_zero_grad(None)
        method.on_after_backward()
        assert loss.is_meta
    learned = [weight for weight in method.parameters() if weight.requires_grad]
    assert all(weight.grad.is_meta for weight in learned)


def test_scaes_likelihoods_stay_in_float32(monkeypatch):
    seen = []

    def spy(scene, images):
        seen.append({value.dtype for value in vars(scene).values() if torch.is_tensor(value)})
        seen.append(torch.is_autocast_enabled("cpu"))
        return dense_log_likelihood(scene, images)

    monkeypatch.setattr("lightning_modules.scae.module.dense_log_likelihood", spy)
    with torch.autocast("cpu", torch.bfloat16):
        terms = SCAE((1, 28, 28), parts=4, objects=5, fused=False).losses(digit_batch(4))
    assert seen == [{torch.float32}, False]
    assert {term.dtype for term in terms.values()} == {torch.float32}


def test_a_late_check_still_names_the_first_bad_step():
    watch, rows = LossLog(), torch.tensor([[1, 2], [1, torch.inf], [torch.nan, torch.nan]])
    watch.unchecked = [(step, ["a", "b"], row) for step, row in enumerate(rows, 7)]
    with pytest.raises(FloatingPointError, match=r"at step 8 the loss term b is inf$"):
        watch.check()


def test_compiled_losses_train_the_same_weights_under_the_same_names():
    graphs, weights = [], []
    for compiled in False, True:
        torch.manual_seed(0)
        method = Autoencoder((1, 28, 28), channels=(4,), deskew=True)
        if compiled:
            compile_losses(method, backend=lambda graph, _: graphs.append(graph) or graph.forward)
        fit(method, Digits(batch_size=8), max_steps=3)
        weights.append(method.state_dict())
    assert len(graphs) == 1
    torch.testing.assert_close(*weights)


def test_the_gpu_config_lies_over_another(capsys):
    with pytest.raises(SystemExit):
        train("--config=scae_mnist", "--config=gpu", "--print_config")
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["cuda_graph"], config["trainer"]["accelerator"]) == (True, "cuda")
    assert (config["model"]["init_args"]["parts"], config["trainer"]["max_epochs"]) == (24, 45)


def test_the_gpu_config_trains_without_a_graph_where_none_can_be(brief, recwarn, tmp_path):
    """The config's other lines still hold: TF32 within steps alone, and no save between epochs."""
    flags = "--config=paper/autoencoder_mnist", "--config=gpu", "--trainer.benchmark=false"
    run = Command([*flags, *brief, "--data.train_size=160", f"--run_dir={tmp_path}"]).prepare()
    assert any("--cuda_graph: it needs a CUDA GPU" in str(warning.message) for warning in recwarn)
    in_steps, between = set(), set()

    def state():
        return torch.backends.cuda.matmul.allow_tf32, run.folder.checkpoint.exists()

    run.method.on_after_backward = lambda: in_steps.add(state())
    run.method.on_train_epoch_end = lambda: between.add(state())
    run.trainer.limit_val_batches = 0
    run.trainer.fit(run.method, datamodule=run.data)
    run.folder.release()
    assert (in_steps, between, state()) == ({(True, False)}, {(False, False)}, (False, True))


def test_replayed_steps_train_as_lightnings_own_do(brief, monkeypatch, tmp_path):
    """MoCo has the most to go wrong: a schedule, a queue, a trailing encoder and neighbours."""
    record_graphs(monkeypatch)
    small = "--data.batch_size=4", "--model.channels=[4]", "--model.features=32"
    flags = *SHORT_RUNS["moco"], *brief, *small, *comparison.TWO_SHORT_EPOCHS
    replayed, plain = (
        Command([*flags, "--save_each_epoch=false", f"--run_dir={tmp_path / name}"]).prepare()
        for name in ("replayed", "plain")
    )
    steps = GraphedSteps(replayed.trainer)
    replayed.trainer.fit_loop.epoch_loop.automatic_optimization = steps
    for run in replayed, plain:
        run.data.splits.train.keep_on(torch.device("cpu"))
        torch.manual_seed(0)
        comparison.fit(run)
    assert steps.graph.calls
    comparison.assert_same_training(replayed, plain)


def short_autoencoder(brief, folder):
    flags = "--config=paper/autoencoder_mnist", "--data.batch_size=4", *comparison.TWO_SHORT_EPOCHS
    torch.manual_seed(0)
    return Command([flags[0], *brief, *flags[1:], f"--run_dir={folder}"]).prepare()


def wrong_value(run, patch):
    usual = run.method.losses
    vars(run.method)["losses"] = lambda batch: {k: 2 * v + 1 for k, v in usual(batch).items()}
    return CheckedSteps


def wrong_gradient(run, patch):
    usual = run.method.losses
    vars(run.method)["losses"] = lambda batch: {
        name: 2 * term.detach() - term for name, term in usual(batch).items()
    }
    return CheckedSteps


def no_compiler(run, patch):
    vars(run.method)["losses"] = lambda batch: subprocess.run(["no-such-compiler"])
    return CheckedSteps


def stale_batch(run, patch):
    """Replay the captured batch always, so that only the second replay is wrong."""
    usual = GraphedSteps._replay
    patch.setattr(GraphedSteps, "_replay", lambda self, _, rest: usual(self, self.batch, rest))
    return GraphedSteps


def reads_the_step(run, patch):
    usual = type(run.method).losses
    patch.setattr(
        type(run.method), "losses", lambda self, batch: [self.global_step, usual(self, batch)][1]
    )
    return GraphedSteps


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (wrong_value, "without compiling: it gave .* for reconstruction"),
        (wrong_gradient, "without compiling: it would change the weights otherwise"),
        (no_compiler, "without compiling: it failed"),
        (stale_batch, "without a CUDA graph: it (gave|would)"),
        (reads_the_step, "without a CUDA graph: the method's step reads global_step"),
    ],
)
def test_a_wrong_fast_path_is_left_and_leaves_no_trace(
    spoil, message, brief, monkeypatch, tmp_path
):
    record_graphs(monkeypatch)
    plain = short_autoencoder(brief, tmp_path / "plain")
    comparison.fit(plain)
    run = short_autoencoder(brief, tmp_path / "spoilt")
    run.trainer.fit_loop.epoch_loop.automatic_optimization = spoil(run, monkeypatch)(run.trainer)
    with pytest.warns(UserWarning, match=message):
        comparison.fit(run)
    comparison.assert_same_training(run, plain)


def test_the_gpu_check_keeps_what_came_and_leaves_no_process(tmp_path, monkeypatch):
    (tmp_path / "stuck.py").write_text(
        "import subprocess, sys\n"
        "worker = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])\n"
        "print(f'[gw0] [ 50%] PASSED a.py::test_{worker.pid}')\n"
        "worker.wait()\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gpu, "PYTEST", ["stuck"])
    monkeypatch.setattr(gpu, "PATHS", {})
    results = {"all_tests_ran": False, "tests": {}}
    list(gpu.check(results, seconds=3))
    [(name, verdict)] = results["tests"].items()
    assert (verdict, results["all_tests_ran"]) == ("passed", False)
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(name.rpartition("_")[2]))
        with suppress(psutil.TimeoutExpired):  # a killed process takes a moment to end
            process.wait(2)
        assert process.status() == psutil.STATUS_ZOMBIE


def test_the_triton_kernel_compiles_for_an_h100(tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    words = sys.executable, "-c", COMPILE_FOR_H100
    subprocess.run(words, cwd=REPOSITORY, env=environment, check=True)
    assert len(list(tmp_path.rglob("*.cubin"))) == 1


def test_the_gpu_check_fails_without_a_gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="no GPU"):
        gpu.main([f"--out={tmp_path / 'results.json'}"])
    assert not list(tmp_path.iterdir())
