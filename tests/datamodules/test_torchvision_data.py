"""Small files in each benchmark's real format, read by us and by torchvision."""

import bz2
import os
import pickle
import shutil
import socket

import numpy as np
import pytest
from scipy.io import savemat
from torchvision import datasets

from datamodules.published import BENCHMARKS
from datamodules.torchvision_data import TorchvisionData
from tests.folders import photograph
from tests.helpers import contents_of, idx_bytes, real_digits, results_of, train, write_mnist

COUNT = 20


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("benchmarks"), np.random.default_rng(0)

    def pixels(*shape):
        return random.integers(256, size=shape, dtype=np.uint8)

    def labels(classes=10):
        return random.integers(classes, size=COUNT)

    def write(name, content):
        (root / name).parent.mkdir(exist_ok=True, parents=True)
        (root / name).write_bytes(
            pickle.dumps(content, 2) if isinstance(content, dict) else content
        )

    for name in *BENCHMARKS["cifar10"].train, "test_batch":
        batch = {"data": pixels(COUNT, 3072), "labels": labels().tolist()}
        write(f"cifar-10-batches-py/{name}", batch)
    write("cifar-10-batches-py/batches.meta", {"label_names": list("abcdefghij")})
    names = {"fine_label_names": list(map(str, range(100))), "coarse_label_names": list("ab" * 10)}
    write("cifar-100-python/meta", names)
    write("stl10_binary/unlabeled_X.bin", pixels(3, 3, 96, 96).tobytes())
    for split, usps in ("train", "usps.bz2"), ("test", "usps.t.bz2"):
        fine = labels(100)
        both = {"fine_labels": fine.tolist(), "coarse_labels": (fine // 5).tolist()}
        write(f"cifar-100-python/{split}", {"data": pixels(COUNT, 3072), **both})
        write(f"stl10_binary/{split}_X.bin", pixels(COUNT, 3, 96, 96).tobytes())
        write(f"stl10_binary/{split}_y.bin", (1 + labels()).astype(np.uint8).tobytes())
        house_numbers = {"X": pixels(32, 32, 3, COUNT), "y": 1 + np.arange(COUNT)[:, None] % 10}
        savemat(root / f"{split}_32x32.mat", house_numbers)
        rows = (
            " ".join(
                [str(1 + label), *(f"{1 + n}:{random.uniform(-1, 1):.6f}" for n in range(256))]
            )
            for label in labels()
        )
        write(usps, bz2.compress("".join(f"{row} \n" for row in rows).encode()))
        write(f"EMNIST/raw/emnist-digits-{split}-images-idx3-ubyte", idx_bytes(pixels(9, 28, 28)))
        write(f"EMNIST/raw/emnist-digits-{split}-labels-idx1-ubyte", idx_bytes(np.arange(9)))
    for start, name in enumerate(["MNIST", "FashionMNIST", "KMNIST"]):
        splits = (digits.take(slice(start, start + COUNT)) for digits in real_digits())
        write_mnist(root / name / "raw", *splits)
    return root


def load(name, root, **settings):
    return TorchvisionData(name, root, download=False, **settings).load()


@pytest.mark.parametrize("name", sorted(set(BENCHMARKS) - {"cifar100-20"}))
def test_both_splits_are_torchvisions(name, root, monkeypatch):
    for module in "cifar", "stl10", "svhn":
        monkeypatch.setattr(f"torchvision.datasets.{module}.check_integrity", lambda *_: True)
    kind = getattr(datasets, BENCHMARKS[name].torchvision_name)
    splits = {"stl10": "train", "stl10-unlabeled": "train+unlabeled", "svhn": "train"}
    arguments = (splits[name], "test") if name in splits else (True, False)
    for ours, which in zip(load(name, root), arguments, strict=True):
        pictures, labels = zip(*kind(root, which), strict=True)
        np.testing.assert_array_equal(
            ours.images.transpose(0, 2, 3, 1).squeeze(), np.stack(pictures)
        )
        assert ours.labels.tolist() == list(labels)


def test_the_superclasses_of_cifar_100_under_any_spelling(root):
    data = TorchvisionData("CIFAR-100-20", root)
    assert data.load()[1].labels.tolist() == (load("CIFAR100", root)[1].labels // 5).tolist()
    assert (data.name, len(data.class_names), len(data.splits.val)) == ("cifar100-20", 20, 2)


def test_the_sets_own_folder_its_archive_and_packed_files_serve_too(root, tmp_path):
    expected = load("cifar10", root)[0].images
    shutil.make_archive(tmp_path / "cifar-10-python", "gztar", root, "cifar-10-batches-py")
    for place in root / "cifar-10-batches-py", tmp_path:
        np.testing.assert_array_equal(load("cifar10", place)[0].images, expected)
    write_mnist(tmp_path / "KMNIST/raw", *load("kmnist", root), packed=True)
    np.testing.assert_array_equal(
        load("kmnist", tmp_path)[1].images, load("kmnist", root)[1].images
    )


def test_any_other_class_of_torchvision(root, tmp_path):
    assert load("emnist", root, options={"split": "digits"})[1].images.shape == (9, 1, 28, 28)
    for split, count in ("train", 3), ("test", 2):
        (folder := tmp_path / "rendered-sst2" / split / "positive").mkdir(parents=True)
        (folder.parent / "negative").mkdir()
        for seed in range(count):
            photograph(seed, (40 + seed, 50)).save(folder / f"{seed}.png")
        photograph(9).save(folder.parent / "negative/0.png")
    training, test = load("RenderedSST2", tmp_path)
    assert (training.images.shape, test.labels.tolist()) == ((4, 3, 32, 32), [0, 1, 1])


def test_a_set_whose_second_split_is_val(tmp_path):
    for split, count in ("train", 3), ("val", 2):
        (folder := tmp_path / "imagenette2" / split / "n01440764").mkdir(parents=True)
        for seed in range(count):
            photograph(seed).save(folder / f"{seed}.jpeg")
    data = TorchvisionData("imagenette", tmp_path, download=False)
    assert ([len(split) for split in data.load()], data.class_names) == ([3, 2], ["tench"])


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("cifar10", FileNotFoundError, r"Put data_batch_1, .* in .*py, or cifar-10-python.tar.gz"),
        ("svhn", FileNotFoundError, "Put train_32x32.mat, test_32x32.mat in"),
        ("gtsrb", FileNotFoundError, "copy its root folder"),
        ("cifar1O", ValueError, "Did you mean cifar10?"),
        ("eurosat", ValueError, "no official split"),
        ("emnist", ValueError, "'split'.*data.options"),
    ],
)
def test_what_cannot_be_read_ends_in_advice(name, error, message, tmp_path):
    with pytest.raises(error, match=message):
        load(name, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_silent_server_ends_in_advice_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("datamodules.published.ANSWER_SECONDS", 0.1)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(datasets.CIFAR10, "url", f"http://127.0.0.1:{silent.getsockname()[1]}/")
        with pytest.raises(FileNotFoundError, match=r"could not be downloaded\.\nPut data_batch_1"):
            TorchvisionData("cifar10", tmp_path).load()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["cifar10", "stl10", "svhn", "usps", "kmnist"])
def test_a_file_that_is_cut_short_is_named(name, root, tmp_path):
    benchmark = BENCHMARKS[name]
    path = shutil.copytree(root, tmp_path / "copy") / benchmark.folder / benchmark.test[0]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match=f"{path.name}.* could not be read"):
        load(name, tmp_path / "copy")


def test_a_pickle_runs_no_code(root, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    folder = shutil.copytree(root / "cifar-100-python", tmp_path / "copy")
    (folder / "test").write_bytes(pickle.dumps({"data": MakesAFolder()}))
    with pytest.raises(ValueError, match="not arrays alone"):
        load("cifar100", folder)
    assert not (tmp_path / "made").exists()


@pytest.mark.filterwarnings("ignore:Collapse")
@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--config=paper/simclr_cifar10 --data.size=8", "cifar10"),
        ("--config=iic_mnist --data TorchvisionData --data.name USPS", "usps"),
        (
            "--config=iic_mnist --data TorchvisionData --data.name stl10-unlabeled",
            "stl10-unlabeled",
        ),
    ],
)
def test_a_config_trains_on_one_and_only_reads_it(flags, name, root, tmp_path):
    before, quick = contents_of(root), "--trainer.max_steps=1 --trainer.logger=false"
    train(
        *f"{flags} {quick} --data.batch_size=4".split(), "--data.root", root, "--run_dir", tmp_path
    )
    assert (results_of(tmp_path)["dataset"], results_of(tmp_path)["n_test"]) == (name, COUNT)
    assert contents_of(root) == before
