"""Counting devices, and leaving out cards that PyTorch cannot use, with their detection mocked."""

import pytest
import torch
from pytorch_lightning import Trainer

from tests.helpers import results_of, train
from uvl.training.devices.choice import choose_accelerator, count_ranks, prediction_device


@pytest.fixture
def cards(monkeypatch):
    """Sets the cards' compute capabilities; with None, the driver is too old."""

    def start():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040). Ple")

    def install(*kinds):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(kinds))
        monkeypatch.setattr(torch.cuda, "init", start if None in kinds else lambda: None)
        monkeypatch.setattr(torch.cuda, "get_device_capability", kinds.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "compute_120"])

    return install


def chosen(accelerator="auto", devices="auto"):
    flags = {"accelerator": accelerator, "devices": devices, "strategy": "auto"}
    choose_accelerator(flags)
    return flags["accelerator"], flags["devices"]


@pytest.mark.parametrize(("kind", "cause"), [(None, "too old"), ((6, 1), "capability 6.1")])
def test_an_old_card_or_driver_gives_way_to_the_cpu(kind, cause, cards, capsys):
    cards(kind)
    with pytest.raises(ValueError, match=f"{cause}.*accelerator cpu"):
        chosen("cuda")
    with pytest.raises(ValueError, match=f"{cause}.*leave --device out"):
        prediction_device("cuda")
    assert chosen(devices=[0]) == ("cpu", "auto")
    cards(kind)
    assert prediction_device(None) == "cpu"
    assert capsys.readouterr().err.count(cause) == 2


def test_cards_that_work_are_kept(cards):
    cards((7, 5), (8, 6), (13, 0))
    assert chosen() == ("auto", "auto")
    cards((6, 1), (8, 9), (9, 0))
    assert (chosen(), prediction_device(None)) == (("auto", [1]), "cuda:1")


@pytest.mark.filterwarnings("ignore:Collapse")
def test_a_run_trains_beside_an_old_driver_and_says_where(cards, brief, tmp_path, capsys):
    cards(None)
    flags = "--trainer.accelerator=auto", "--trainer.max_steps=1", "--trainer.logger=false"
    train("--config=best_mnist", *brief, *flags, "--data.train_size=20", "--run_dir", tmp_path)
    assert results_of(tmp_path)["hardware"]["accelerator"] == "cpu"
    said = capsys.readouterr().out.splitlines()
    assert "Training on 1 device (CPU), with a whole batch of 20 images." in said


@pytest.mark.parametrize("devices", ["auto", 1, "1", 3, "2"])
@pytest.mark.parametrize("nodes", [1, 2])
def test_the_ranks_are_counted_as_lightning_counts_them(devices, nodes):
    flags = {"accelerator": "cpu", "devices": devices, "num_nodes": nodes, "strategy": "ddp"}
    assert count_ranks(flags) == Trainer(**flags, barebones=True).world_size


@pytest.mark.parametrize(
    ("devices", "ranks"),
    [("auto", 3), (-1, 3), (2, 2), ([2], 1), ("2,", 1), ("0,2", 2), ([0, 2], 2)],
)
def test_cards_are_counted_by_their_number_or_their_list(devices, ranks, cards):
    cards((8, 6), (8, 6), (8, 6))
    assert count_ranks({"accelerator": "auto", "devices": devices}) == ranks
