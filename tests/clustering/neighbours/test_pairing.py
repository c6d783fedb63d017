"""Walks stay on one sheet of views, where distance alone would cross to another."""

import pytest
import torch
from torch.nn import functional as F

from clustering.assignment import contingency
from clustering.kmeans import KMeans
from clustering.neighbours.pairing import (
    Neighbours,
    form_manifolds,
    link_similar,
    nearest_in_pools,
    walk,
)
from datamodules.augmentation import Augmentation
from datamodules.images import ImageDataModule, Split
from lightning_modules.moco import MoCo
from lightning_modules.optimisation import Optimisation
from tests.helpers import digit_batch, fit


def circling_spots(count=240):
    """A spot on a circle, in two shapes. Images of one place are closer than those of one shape."""
    angles = torch.linspace(0, 2 * torch.pi, count + 1)[:-1].repeat(2)[:, None, None]
    labels = torch.arange(2).repeat_interleave(count)
    steps, widths = torch.linspace(-1, 1, 12), 0.05 + 0.05 * labels[:, None, None]
    squared = (steps - 0.6 * angles.cos()) ** 2 + (steps[:, None] - 0.6 * angles.sin()) ** 2
    return (-squared / widths).exp()[:, None], labels


def purity(clusterer, features, labels):
    clusterer.fit(features, seed=0)
    table = contingency(clusterer.predict(features), labels, clusterer.clusters, 2)
    return table.amax(1).sum() / len(labels)


@pytest.mark.parametrize("shared", [0, 2])
def test_links_are_the_nearest_images_that_link_back(shared):
    images = torch.rand(60, 1, 4, 4)
    distances = torch.cdist(images.flatten(1), images.flatten(1)).fill_diagonal_(torch.inf)
    nearest = distances.topk(5, largest=False).indices.tolist()
    expected = [
        [j if i in nearest[j] and len({*row} & {*nearest[j]}) >= shared else i for j in row]
        for i, row in enumerate(nearest)
    ]
    assert link_similar(images.split(25), links=5, shared=shared).tolist() == expected


def test_views_of_turning_objects_form_manifolds_and_handwriting_does_not():
    digits = digit_batch(500).images / 255
    assert form_manifolds([circling_spots()[0]])
    assert not form_manifolds([digits])
    assert not form_manifolds([digits[:100].repeat(8, 1, 1, 1)])
    near_copies = digits[:300].repeat(3, 1, 1, 1)
    assert not form_manifolds([near_copies + 0.01 * torch.randn_like(near_copies)])


def test_a_long_walk_goes_far_and_keeps_to_its_object():
    images, labels = circling_spots()
    ends = walk(link_similar([images], links=12), steps=1000)
    assert labels[ends].equal(labels)
    to_other_object = (images - images.roll(240, 0)).flatten(1).norm(dim=1).mean()
    assert (images - images[ends]).flatten(1).norm(dim=1).mean() > 1.5 * to_other_object


@pytest.mark.parametrize(("steps", "low", "high"), [(None, 0, 0.8), (1000, 0.99, 1)])
def test_walks_teach_moco_the_object_and_not_the_viewpoint(steps, low, high):
    images, labels = circling_spots()

    class Spots(ImageDataModule):
        def load(self):
            return [Split((255 * images).byte().numpy(), labels.numpy())] * 2

    model = MoCo(
        images.shape[1:],
        channels=(8, 16),
        features=32,
        momentum=0.9,
        views=Augmentation(),
        neighbours=Neighbours(walk=steps),
        optimisation=Optimisation(learning_rate=0.01),
    )
    fit(model, Spots(batch_size=64, val_size=2), max_epochs=15)
    features = model.embed_all((255 * images).byte().numpy())
    assert low <= purity(KMeans(2, normalise=True), features, labels) <= high


def test_a_neighbour_is_the_most_similar_other_row_of_its_pool():
    features = torch.randn(700, 4)
    similarity = F.cosine_similarity(features[:, None], features, dim=2).fill_diagonal_(-2)
    assert nearest_in_pools(features, pool=1000).equal(similarity.argmax(1))
    among_ten = similarity[range(700), nearest_in_pools(features, pool=10)]
    assert among_ten.min() > -2
    assert 0.4 < among_ten.mean() < similarity.amax(1).mean()
