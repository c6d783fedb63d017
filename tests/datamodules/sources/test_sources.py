"""The same pictures give the same pixels, in whatever form a program holds them."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from datamodules.batches.split import random_order
from datamodules.image_folder import ImageFolder
from datamodules.in_memory import InMemory
from datamodules.sources import source_of
from tests.folders import difference, photograph
from tests.helpers import real_digits

COUNT = 12


class Stream(IterableDataset):
    def __init__(self, images):
        self.images = images

    def __iter__(self):
        return iter(self.images)


def planes(images):
    return torch.tensor(images).reshape(*images.shape[:3], -1).permute(0, 3, 1, 2)


FORMS = {
    "floats to 1": lambda images: images.astype(np.float32) / 255,
    "half precision": lambda images: planes(images).half() / 255,
    "floats to 255": lambda images: images.astype(float),
    "integers": lambda images: images.astype(int),
    "16 bits": lambda images: images.astype(np.uint16) * 257,
    "channels first": planes,
    "three channels": lambda images: planes(images).expand(-1, 3, -1, -1),
    "arrays": list,
    "nested lists": lambda images: images.tolist(),
    "pillow": lambda images: [Image.fromarray(image) for image in images],
    "mixed modes": lambda images: (
        Image.fromarray(image).convert(["RGB", "RGBA", "CMYK"][place % 3])
        for place, image in enumerate(images)
    ),
    "dataset": lambda images: TensorDataset(planes(images) / 255, torch.arange(len(images))),
    "records": lambda images: [{"image": Image.fromarray(image), "label": 0} for image in images],
    "stream": Stream,
}


def as_given(data):
    return data.decoded.images[random_order(len(data.labels)).argsort()]


def pixels_of(images, **settings):
    return as_given(InMemory(images, **settings))


def pixels_for(data, images):
    source = source_of(images)
    return np.stack(list(source.read(source.suit(data.preparation), progress=False)))


def write(folder, images, suffix=".png"):
    paths = [folder / f"{place:02}{suffix}" for place in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    return paths


def photographs(size=(48, 40)):
    return np.stack([photograph(seed, size) for seed in range(COUNT)])


@pytest.fixture(scope="module", params=["digits", "dim photographs"])
def pictures(request):
    """Dim ones would be stretched, were they taken for deep."""
    images = real_digits()[1].images[:COUNT, 0] if request.param == "digits" else photographs() // 3
    return images, InMemory(images)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_pixels_in_training_and_prediction(pictures, form):
    images, data = pictures
    wanted = as_given(data)
    assert np.array_equal(pixels_of(FORMS[form](images)), wanted)
    assert np.array_equal(pixels_for(data, FORMS[form](images[:1])), wanted[:1])


def test_files_give_the_pixels_of_arrays_and_of_the_folder_command(pictures, tmp_path):
    images, data = pictures
    paths, wanted = write(tmp_path, images), as_given(data)
    for form in tmp_path, str(tmp_path), paths, np.array(list(map(str, paths))):
        assert np.array_equal(pixels_of(form), wanted)
    assert np.array_equal(pixels_of(paths[::-1]), wanted[::-1])
    cached = ImageFolder(str(tmp_path)).decoded
    assert np.array_equal(cached.images[np.argsort(cached.names)], wanted)


def test_a_large_jpeg_is_the_same_opened_or_as_a_path_and_upright_when_loaded(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    paths = [tmp_path / f"{seed:02}.jpg" for seed in range(COUNT)]
    for seed, path in enumerate(paths):
        photograph(seed, (300, 200)).save(path, exif=exif)
    opened, wanted = list(map(Image.open, paths)), pixels_of(paths)
    assert np.array_equal(pixels_of(opened), wanted)
    assert difference(pixels_of([image.convert("RGB") for image in opened]), wanted) < 2


def test_masks_are_black_and_white():
    masks = real_digits()[1].images[:COUNT, 0] > 127
    assert np.array_equal(pixels_of(masks), pixels_of(masks * np.uint8(255)))


def test_deep_values_keep_their_levels_for_a_dark_image(tmp_path):
    deep = photographs()[..., 0].astype(np.uint16) * 16
    deep[0] //= 20  # alone, it would pass for bytes
    data = InMemory(deep)
    assert np.array_equal(pixels_of(write(tmp_path, deep)), as_given(data))
    assert np.array_equal(pixels_for(data, deep[:1])[0], as_given(data)[0])


def test_a_faint_image_of_floats_is_not_stretched_for_a_run_on_bytes():
    data, faint = InMemory(photographs()), photographs()[:1] / 2550 + 0.4
    wanted = pixels_for(data, np.rint(255 * faint).astype(np.uint8))
    assert np.array_equal(pixels_for(data, faint), wanted)


def test_validation_draws_on_every_class_of_a_sorted_array():
    greys = np.repeat(np.uint8([50, 150, 250]), 50)[:, None, None] * np.ones((8, 8), np.uint8)
    data = InMemory(greys, content="photographs", size=8)
    assert set(data.splits.val.images[:, 0, 0, 0]) == {50, 150, 250}


def test_a_folder_skips_a_broken_file_and_a_list_refuses_it(tmp_path):
    paths = write(tmp_path, photographs())
    paths[3].write_bytes(b"")
    with pytest.warns(UserWarning, match="no row is given to 1 .* '03.png' is empty"):
        data = InMemory(tmp_path)
    assert sorted(data.decoded.names) == [path.name for path in paths[:3] + paths[4:]]
    assert data.skipped == [("03.png", "empty")]
    with pytest.raises(ValueError, match=r"image 3, .*03.png, is empty"):
        InMemory(paths)
    with pytest.raises(FileNotFoundError, match=r"image 1, gone\.png"):
        InMemory([paths[0], "gone.png"])


def with_nan():
    images = np.zeros((COUNT, 8, 8))
    images[7, 2, 2] = np.nan
    return images


@pytest.mark.parametrize(
    ("images", "error", "message"),
    [
        ([], ValueError, "no images"),
        (np.zeros((0, 8, 8)), ValueError, "no images"),
        (np.zeros((9, 8, 8)), ValueError, "10 images or more, not 9"),
        (np.zeros((20, 784)), ValueError, r"not \(20, 784\); reshape"),
        (np.zeros((32, 32, 3)), ValueError, "single image in a list"),
        (np.zeros((20, 8, 8, 8)), ValueError, r"shape \(8, 8, 8\)"),
        (np.zeros((20, 0, 8)), ValueError, r"shape \(0, 8\)"),
        (with_nan(), ValueError, "image 7 .* NaN"),
        (np.zeros((20, 8, 8), complex), TypeError, "complex"),
        ([None] * 20, TypeError, "NoneType"),
        (None, TypeError, "not NoneType"),
        (photograph(0), TypeError, "put it in a list"),
        (DataLoader([0]), TypeError, "give its `dataset`"),
        ("no such folder", FileNotFoundError, "does not exist"),
    ],
)
def test_bad_input_names_its_cause(images, error, message):
    with pytest.raises(error, match=message):
        InMemory(images)
