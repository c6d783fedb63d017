"""What holds for every method: each `configs/*_mnist.yaml` is picked up by its name."""

import numpy as np
import pytest
import torch

import uvl
from datamodules.images import Split
from tests.folders import write_digits
from tests.helpers import (
    METHOD_CONFIGS,
    assert_it_learns,
    clusters_of,
    method_of,
    real_digits,
    results_of,
    train,
    write_mnist,
)
from uvl.training.command import Command

# Enough to leave a margin: another processor rounds differently, which acts as another seed.
EPOCHS = {
    "autoencoder_mnist": 3,
    "scae_contrastive_mnist": 3,
    "infogan_mnist": 4,
    "moco_mnist": 14,
    "dec_mnist": 30,
}
# Slow starters need more steps, which a narrower network pays for.
MANY_STEPS = [
    "--data.batch_size=32", "--model.channels=[12,24,32,48]", "--model.augmentation.clutter=0",
]  # fmt: skip
SLOW_STARTERS = {
    "byol_mnist": [*MANY_STEPS, "--model.momentum=0.5", "--trainer.max_epochs=8"],
    "iic_mnist": [
        *MANY_STEPS, "--data.batch_size=96", "--model.heads=20", "--model.overclustering_heads=2",
        "--model.optimisation.learning_rate=1e-2", "--trainer.max_epochs=20",
    ],
    "scan_mnist": [
        *MANY_STEPS, "--model.self_labelling_share=0.05",
        "--model.clustering_optimisation.learning_rate=1e-2",
    ],
    "simclr_mnist": [*MANY_STEPS, "--trainer.max_epochs=4"],
    "dec_mnist": ["--model.hidden=[128,128]", "--model.optimisation.learning_rate=4e-3"],
}  # fmt: skip
FLAGS = {
    "best_mnist": ["--model.neighbours.after_epochs=1"],
    "iic_mnist": ["--trainer.max_epochs=6", "--model.heads=3"],  # for batch norm to settle
    "scan_mnist": ["--trainer.max_epochs=6"],
    "scae_mnist": ["--model.object_sets=2", "--trainer.max_epochs=12"],
    "infogan_pure_mnist": ["--trainer.max_epochs=6", "--model.optimisation.learning_rate=4e-3"],
}


# These need more steps to reach this bar, so their own files hold them to others.
SLOWEST = "scae_mnist", "infogan_pure_mnist"


@pytest.mark.parametrize("config", [name for name in METHOD_CONFIGS if name not in SLOWEST])
@pytest.mark.filterwarnings("ignore:Collapse")  # untrained, some methods tell no images apart
@pytest.mark.parametrize("colour", [False, True], ids=["1x28x28", "3x24x34"])
def test_it_learns(config, colour, tmp_path):
    cli = Command([
        f"--config={config}", f"--run_dir={tmp_path}", "--data=tests.helpers.Digits",
        f"--data.colour={colour}", "--data.batch_size=64", "--data.train_size=2240",
        f"--trainer.max_epochs={EPOCHS.get(config, 6)}",
        "--trainer.enable_checkpointing=false",
        "--trainer.limit_val_batches=0", "--trainer.logger=false", "--trainer.accelerator=cpu",
        *SLOW_STARTERS.get(config, []),
    ])  # fmt: skip
    assert_it_learns(cli.prepare())


@pytest.mark.parametrize("config", METHOD_CONFIGS)
def test_the_seed_decides_the_clusters_labels_do_not_and_prediction_agrees(config, brief, tmp_path):
    digits, test = real_digits()[0].take(slice(400)), real_digits()[1].take(slice(100))
    shuffled = Split(digits.images, np.random.default_rng(0).permutation(digits.labels))
    runs = {"first": (digits, 3), "shuffled": (shuffled, 3), "other_seed": (digits, 4)}
    for name, (split, seed) in runs.items():
        root = write_mnist(tmp_path / f"{name}_data", split, test)
        flags = f"--data.root={root}", f"--seed_everything={seed}", "--trainer.logger=false"
        train(
            "--config",
            config,
            *brief,
            *flags,
            *FLAGS.get(config, []),
            "--run_dir",
            tmp_path / name,
        )
    assert clusters_of(tmp_path / "first") == clusters_of(tmp_path / "shuffled")
    assert clusters_of(tmp_path / "first") != clusters_of(tmp_path / "other_seed")
    assert (
        results_of(tmp_path / "first")["accuracy"] > results_of(tmp_path / "shuffled")["accuracy"]
    )

    method = method_of(tmp_path / "first")
    loaded = type(method).load_from_checkpoint(tmp_path / "first/checkpoints/last.ckpt")
    torch.testing.assert_close(loaded.embed_all(test.images), method.embed_all(test.images))
    prediction = uvl.load(tmp_path / "first").sort(write_digits(tmp_path / "files", 100))
    assert prediction.clusters.tolist() == clusters_of(tmp_path / "first")
    assert 0 <= prediction.confidence.min() <= prediction.confidence.max() <= 1
