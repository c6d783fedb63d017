"""`uvl.Sorter` as a scikit-learn estimator, saved, loaded and exported."""

import json
import pickle
import signal

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback, LightningModule
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from torch import nn
from torchvision.models import resnet18

import uvl
from clustering.collapse import CollapseWarning
from clustering.gmm import GMM
from datamodules.sources import source_of
from tests.folders import photograph, write_digits
from tests.helpers import CONFIGS, contents_of, method_of, real_digits, results_of, rows_of, train
from uvl.cli.predict import main as predict
from uvl.training.configs.for_images import ImageConfig

BRIEF = {"trainer.max_steps": 2, "trainer.accelerator": "cpu", "data.batch_size": 8}
METHODS = "scae_mnist", "moco_shapenet", "autoencoder_mnist", "infogan_mnist", "kmeans_mnist"


def brief(clusters=3, config=None, overrides=(), **arguments):
    return uvl.Sorter(clusters, config, overrides=BRIEF | dict(overrides), **arguments)


@pytest.fixture(scope="module")
def digits():
    return real_digits()[1].images[:40, 0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("digits"), 40)


@pytest.fixture(scope="module")
def fitted(folder):
    return brief().fit(folder)


def test_an_array_gives_the_clusters_of_its_folder(fitted, folder, digits):
    sorter = clone(fitted)
    features = sorter.fit_transform(digits / 255, np.arange(40))
    assert sorter.labels_.tolist() == fitted.labels_.tolist() == fitted.predict(digits).tolist()
    assert set(sorter.labels_) == {0, 1, 2}
    assert np.allclose(features, fitted.transform(folder), atol=1e-5)
    assert (sorter.paths_, fitted.paths_) == (None, sorted(folder.iterdir()))
    other = sorter.set_params(random_state=1).fit_transform(digits)
    assert not np.allclose(other, features, atol=1e-2)


def test_labels_follow_the_input_and_auto_finds_the_kinds():
    kinds = np.repeat([0, 1, 2], 15)
    noise = np.random.default_rng(0).integers(-9, 9, (45, 40, 48, 3))
    images = (np.stack([photograph(int(kind)) for kind in kinds]) + noise).clip(0, 255)
    sorter = uvl.Sorter("auto", "kmeans_shapenet", overrides={"data.size": 8})
    labels = sorter.fit_predict(images)
    assert sorter.n_clusters_ == len(set(labels)) == len(set(zip(kinds, labels, strict=True))) == 3


def test_in_a_pipeline_and_a_pickle(fitted, digits):
    classes = real_digits()[1].labels[:40]
    pipeline = make_pipeline(uvl.Sorter(3, "kmeans_mnist"), LogisticRegression())
    assert pipeline.fit(digits, classes).score(digits, classes) > 0.9
    assert len(pipeline[0].get_feature_names_out()) == 28 * 28
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).predict(digits), fitted.labels_)


def test_saving_and_loading(fitted, folder, tmp_path):
    fitted.save(tmp_path / "first")
    uvl.load(tmp_path / "first").save(tmp_path / "second")
    loaded = uvl.load(tmp_path / "second")
    assert loaded.get_params() == fitted.get_params()
    assert (loaded.labels_.tolist(), loaded.paths_) == (fitted.labels_.tolist(), fitted.paths_)
    assert np.array_equal(loaded.transform(folder), fitted.transform(folder))
    method = method_of(tmp_path / "first")
    opened = type(method).load_from_checkpoint(tmp_path / "second/checkpoints/last.ckpt")
    torch.testing.assert_close(opened.state_dict(), method.state_dict())

    predict([f"--run_dir={tmp_path / 'first'}", f"--images={folder}", f"--out={tmp_path / 'out'}"])
    rows = rows_of(tmp_path / "out/clusters.csv")
    assert [int(row["cluster"]) for row in rows] == fitted.labels_.tolist()

    before = contents_of(tmp_path)
    for taken in "first", "out":
        with pytest.raises(FileExistsError, match="exists already"):
            fitted.save(tmp_path / taken)
    with pytest.raises(ValueError, match="lies in the image folder"):
        fitted.save(folder / "sorted")
    assert contents_of(tmp_path) == before

    file = tmp_path / "first/sorter.json"
    for change, message in ({"format_version": 4}, "newer release"), ({"answers": 0}, "damaged"):
        file.write_text(json.dumps(json.loads(before[file]) | change))
        with pytest.raises(ValueError, match=message):
            uvl.load(tmp_path / "first")


def test_a_run_of_the_command_opens_and_fits_again(small_root, digits, tmp_path):
    flags = f"--data.root={small_root}", "--data.val_size=80", f"--run_dir={tmp_path}"
    train("--config=kmeans_mnist", *flags)
    sorter = uvl.load(tmp_path)
    wanted = [int(row["cluster"]) for row in rows_of(tmp_path / "test_clusters.csv")]
    assert sorter.predict(digits).tolist() == wanted[:40]
    assert not hasattr(sorter, "labels_")
    assert len(set(clone(sorter).fit_predict(digits))) == results_of(tmp_path)["clusters"]


def test_a_module_as_backbone_and_a_clusterer_as_override(digits, tmp_path):
    def network():
        return nn.Sequential(nn.Conv2d(1, 4, 5, 4), nn.ReLU())

    backbone, overrides = network(), {"evaluation.headline": GMM(pca=2), "data.size": 16}
    weights = backbone[0].weight.clone()
    sorter = clone(brief(backbone=backbone, overrides=overrides)).set_params(backbone=backbone)
    sorter.fit(digits).save(tmp_path)
    assert torch.equal(backbone[0].weight, weights)
    with pytest.raises(ValueError, match="pass one of the same architecture"):
        uvl.load(tmp_path)
    loaded = uvl.load(tmp_path, backbone=network())
    assert loaded.clusterer_.name == "gmm3"
    assert np.array_equal(loaded.predict(digits), sorter.labels_)
    again = clone(loaded).set_params(backbone=backbone)
    assert np.array_equal(again.fit_predict(digits), sorter.labels_)


@pytest.mark.parametrize("config", ["pretrained", *METHODS])
def test_each_methods_encoder_is_exported(config, digits):
    """`test_notebook` exports the default method's, with the crop to ink, which is slow."""
    plain = {"data.content": "photographs", "data.size": 32}
    backbone = nn.Conv2d(1, 4, 5) if config == "pretrained" else None
    sorter = brief(3, config, plain, backbone=backbone).fit(digits)
    encoder, images = sorter.encoder_, torch.tensor(digits[:, None])
    assert not any(
        isinstance(layer, LightningModule) or layer.training for layer in encoder.modules()
    )
    any_count = {"images": {0: torch.export.Dim("count")}}
    exported = torch.export.export(encoder, (images[:3],), dynamic_shapes=any_count).module()
    wanted = torch.tensor(sorter.transform(digits))
    for count in 1, 40:
        errors = (exported(images[:count]) - wanted[:count]).norm(dim=1)
        assert (errors <= 0.02 * wanted[:count].norm(dim=1)).all()


def test_the_encoder_is_a_copy_that_moves_whole(fitted, digits):
    encoder = pickle.loads(pickle.dumps(fitted.encoder_)).double()
    assert encoder(torch.tensor(digits[:, None])).dtype == torch.float64
    sorter = pickle.loads(pickle.dumps(fitted))
    nn.init.zeros_(next(sorter.encoder_.parameters()))
    assert np.array_equal(sorter.predict(digits), fitted.labels_)


def test_a_config_gives_what_applies_to_any_images(digits):
    config = ImageConfig(CONFIGS / "moco_shapenet.yaml", {"model": {"views.rotation": 5}})
    preparation = source_of(digits).survey(config.preparation_settings)
    method, settings = config.build(preparation, None, 0, progress=False)
    assert (preparation.shape, config.data["batch_size"]) == ((1, 32, 32), 192)
    assert (method.views.rotation, method.views.shift_pixels) == (5, 0)
    assert settings.evaluation.headline.clusters == 130
    assert settings.trainer == {"max_epochs": 4, "devices": 1, "enable_progress_bar": False}


@pytest.mark.parametrize(("count", "name"), [(10, "own10"), (None, "own10"), (3, "kmeans3")])
def test_infogan_keeps_its_own_clusters_if_their_number_is_wanted(count, name, digits):
    assert brief(count, "infogan_mnist").fit(digits).clusterer_.name == name


def test_ctrl_c_interrupts_and_still_works_afterwards(digits):
    class Interrupt(Callback):
        def on_train_batch_end(self, *_):
            raise KeyboardInterrupt

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        brief(overrides={"trainer.callbacks": [Interrupt()]}).fit(digits)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"clusters": 1}, ValueError, "from 2"),
        ({"clusters": 2.5}, ValueError, "not 2.5"),
        ({"clusters": 50}, ValueError, "40 images are too few for 50 clusters"),
        ({"random_state": "a"}, ValueError, "cannot be used to seed"),
        ({"config": "image_foldr"}, FileNotFoundError, "Did you mean image_folder"),
        ({"config": "gpu"}, ValueError, "names no model"),
        ({"overrides": {"trainer.max_epoch": 1}}, ValueError, "Did you mean trainer.max_epochs"),
        ({"overrides": {"data.size": "big"}}, ValueError, "data.size must be a whole number"),
        ({"overrides": {"model.temperature": -1}}, ValueError, "temperature"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, error, message, digits):
    with pytest.raises(error, match=message):
        uvl.Sorter(**arguments).fit(digits)


def test_nothing_works_before_fit(digits, tmp_path):
    sorter = uvl.Sorter()
    assert not hasattr(sorter, "encoder_")
    calls = (sorter.predict, digits), (sorter.transform, digits), (sorter.save, tmp_path)
    for method, argument in calls:
        with pytest.raises(NotFittedError):
            method(argument)


def test_every_image_is_trained_on_and_clustered(digits):
    class Counter(Callback):
        def on_train_batch_end(self, trainer, method, outputs, batch, place):
            seen.update(batch.indices.tolist())

    seen, overrides = set(), {"trainer.callbacks": [Counter()], "trainer.max_steps": 8}
    sorter = brief(10, "folder_scratch", overrides).fit(digits[:10])
    assert (len(seen), sorted(sorter.labels_)) == (10, list(range(10)))


def test_a_bare_architecture_is_trained(digits):
    assert brief(backbone="small_cnn").fit(digits).config_ == "folder_scratch"


def test_a_trained_backbone_leaves_for_torchvision(digits):
    weights = brief(backbone="resnet18").fit(digits).backbone_state_dict()
    resnet18().load_state_dict(weights)
    assert weights["bn1.num_batches_tracked"] == 2


def test_a_matrix_is_taken_for_features(tmp_path):
    features, kinds = make_blobs(150, 20, centers=3, random_state=0)
    sorter = uvl.Sorter().fit(features).teach({0: "first"})
    assert adjusted_rand_score(sorter.labels_, kinds) == 1
    sorter.save(tmp_path)
    assert np.allclose(np.load(tmp_path / "embeddings.npy"), features)
    loaded = uvl.load(tmp_path)
    assert ((loaded.predict_names(features + 0.1) == "first") == (kinds == kinds[0])).all()
    with pytest.raises(ValueError, match="your own features"):
        loaded.predict([photograph(0)])
    assert not hasattr(loaded, "encoder_")


@pytest.mark.parametrize(
    "overrides",
    [
        {"clusters": 4},
        {"evaluation.headline.init_args.clusters": 4},
        {"evaluation": {"headline": {"clusters": 4}}},
        {"evaluation.headline": GMM(4, pca=2)},
    ],
)
def test_a_count_among_the_overrides_needs_clusters_none(overrides, digits):
    sorter = uvl.Sorter(3, "kmeans_mnist", overrides=overrides)
    with pytest.raises(ValueError, match="give clusters=None"):
        sorter.fit(digits)
    assert sorter.set_params(clusters=None).fit(digits).n_clusters_ == 4


def test_predict_warns_of_one_cluster_and_of_another_depth(digits):
    sorter = uvl.Sorter(3, "kmeans_mnist", overrides={"data.content": "photographs"}).fit(digits)
    with pytest.warns(CollapseWarning, match="one cluster holds 100% .* blank"):
        sorter.predict(np.zeros_like(digits))
    with pytest.warns(UserWarning, match="another depth .* 4095 for white"):
        sorter.predict(digits.astype(np.uint16) * 16)


def test_a_list_of_relative_paths_is_found_again_from_anywhere(folder, tmp_path, monkeypatch):
    names = sorted(path.name for path in folder.iterdir())
    (tmp_path / "other.png").write_bytes((folder / names.pop()).read_bytes())
    monkeypatch.chdir(folder)
    paths = [*names, tmp_path / "other.png", names[0]]
    features = make_blobs(len(paths), 6, random_state=0)[0]
    uvl.Sorter(3).fit(paths, embeddings=features).teach({0: "a"}).save(tmp_path / "first")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="'link' or 'copy', not 'move'"):
        uvl.load("first").save("second", files="move")
    uvl.load("first").save("second", files="link")
    assert len(list((tmp_path / "second/clusters").rglob("*.png"))) == 40


def test_features_that_do_not_belong_are_refused(tmp_path):
    features = make_blobs(30, 6, random_state=0)[0]
    with pytest.raises(ValueError, match="needs no embeddings"):
        uvl.Sorter(3).fit(features, embeddings=features)
    assert uvl.Sorter(3).fit(features).save(tmp_path)["Images"] == "30"
    with pytest.raises(ValueError, match=r"has 1 features, but .* is expecting 6"):
        uvl.load(tmp_path).predict(features[:, :1])


def test_a_sorter_whose_weights_have_gone_is_not_saved_without_them(fitted, tmp_path):
    fitted.save(tmp_path / "first")
    loaded = uvl.load(tmp_path / "first", lazy=True)
    (tmp_path / "first/checkpoints/last.ckpt").unlink()
    with pytest.raises(FileNotFoundError, match=r"last\.ckpt"):
        loaded.save(tmp_path / "second")
    assert not (tmp_path / "second").exists()


def test_search_and_names_work_when_transform_gives_a_table(fitted, digits):
    pytest.importorskip("pandas")
    sorter = pickle.loads(pickle.dumps(fitted)).teach({0: "a"}).set_output(transform="pandas")
    assert sorter.search(digits[7], count=1) == [7]
    assert sorter.predict_names(digits[:1]).tolist() == ["a"]
