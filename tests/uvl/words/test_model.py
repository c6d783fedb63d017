"""The word model's weights, and where its vectors of texts are kept."""

import numpy as np
import pytest
from safetensors.torch import load_file, save_file
from transformers import SiglipTextModel

from tests.folders import write_tiny_siglip
from uvl.features.network import NetworkSettings
from uvl.words import model as words


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return write_tiny_siglip(tmp_path / "model", patch_size=16)


@pytest.fixture
def read(folder, monkeypatch):
    """Reads names as a new process would, and gives their vectors and whether the network ran."""
    runs, forward = [], SiglipTextModel.forward
    monkeypatch.setattr(
        SiglipTextModel, "forward", lambda *given: runs.append(1) or forward(*given)
    )

    def read(*names, caches=None):
        runs.clear()
        monkeypatch.setattr(words, "_remembered", {})
        return words.WordModel(str(folder), None, NetworkSettings(caches=caches)).of_names(
            names
        ), bool(runs)

    return read


def change_weights(folder, change):
    weights = load_file(folder / "model.safetensors")
    [name] = (name for name in weights if name.endswith("text_model.head.bias"))
    change(weights, name)
    save_file(weights, folder / "changed", {"format": "pt"})
    (folder / "changed").replace(folder / "model.safetensors")


def test_missing_weights_are_refused(folder, read):
    change_weights(folder, dict.pop)
    with pytest.raises(ValueError, match=r"word model .* lack 1 of its weights, such as .*head"):
        read("cat")


def test_with_no_cache_the_vocabulary_is_kept_with_the_model_and_a_users_words_are_not(read):
    (first, ran), (second, ran_again) = read("cat", "dog"), read("cat", "dog")
    assert (ran, ran_again) == (True, False)
    np.testing.assert_array_equal(first, second)
    assert [read("my aunt")[1] for _ in range(2)] == [True, True]


def test_a_cache_keeps_any_words_but_not_for_other_weights(folder, read, tmp_path):
    def ran():
        return read("my aunt", caches=tmp_path / "cache")[1]

    assert [ran(), ran()] == [True, False]
    change_weights(folder, lambda weights, name: weights[name].add_(1))
    assert ran()


def test_a_place_that_cannot_be_written_only_costs_time(read, tmp_path):
    (tmp_path / "assets").touch()  # a file in its place, since no rights would stop root
    with pytest.warns(UserWarning, match="cannot be used"):
        assert read("cat", "dog")[0].shape == (2, 32)
