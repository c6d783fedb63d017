"""Walks and patches stay on one sheet of views, where distance alone would cross to another."""

import pytest
import torch
from torch.nn import functional as F

from clustering.assignment import contingency
from clustering.gmm import GMM
from clustering.graph import GraphComponents
from clustering.kmeans import KMeans
from clustering.neighbours.descriptors import lie_at_any_angle, outlines, ring_spectra
from clustering.neighbours.pairing import Neighbours, form_manifolds, link_similar, walk
from datamodules.augmentation import Augmentation, augment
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


def test_outlines_pass_over_light_and_a_smooth_background():
    shapes = F.pad((digit_batch(50).images > 127).float(), [4] * 4)
    clouds = F.interpolate(torch.rand(50, 1, 4, 4), 36, mode="bicubic")
    dimmed = 0.3 * shapes + clouds

    def found(describe):
        first, second = (F.normalize(describe(each).flatten(1)) for each in (shapes, dimmed))
        return ((second @ first.T).argmax(1) == torch.arange(50)).float().mean()

    assert found(outlines) == 1 > found(lambda images: images)


def test_spectra_are_blind_to_turns_and_only_turned_images_get_them():
    upright = digit_batch(2000).images / 255
    turned = augment(upright, Augmentation(rotation=180))
    assert lie_at_any_angle(outlines(turned))
    assert not lie_at_any_angle(outlines(upright))
    planes = outlines(upright[:5])
    for other in planes.rot90(1, (1, 2)), planes.flip(2):
        torch.testing.assert_close(ring_spectra(other), ring_spectra(planes), atol=1e-3, rtol=0)


def striped_boxes(count=200):
    """Boxes of any size and brightness, with faint stripes of any phase, across or down."""
    labels, steps = torch.arange(count) % 2, torch.arange(32.0)
    half_side, brightness, phase = torch.rand(3, count, 1, 1)
    inside = (steps - 15.5).abs().maximum((steps[:, None] - 15.5).abs()) < 8 + 6 * half_side
    along = torch.where(labels[:, None, None] == 0, steps, steps[:, None])
    stripes = 0.05 * (1.5 * along + 2 * torch.pi * phase).sin()
    return (inside * (0.3 + 0.6 * brightness + stripes))[:, None], labels


def test_textures_link_by_the_fabric_where_pixels_link_by_size_and_brightness():
    images, labels = striped_boxes()

    def links_within_a_class(compare):
        graph = link_similar(images.split(64), links=20, compare=compare)
        linked = graph != torch.arange(len(graph))[:, None]
        return (labels[graph] == labels[:, None])[linked].float().mean()

    assert links_within_a_class("pixels") < 0.7 < 0.95 < links_within_a_class("textures")


def test_textures_give_the_same_graph_in_any_batches_and_draw_no_random_number():
    """A resumed run builds its graph again."""
    images = striped_boxes(20)[0].repeat(1, 3, 1, 1)
    state = torch.get_rng_state()
    first, second = (link_similar(images.split(size), 3, "textures") for size in (20, 7))
    assert first.equal(second)
    assert torch.get_rng_state().equal(state)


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


def test_a_gmm_started_from_patches_keeps_close_sheets_apart():
    images, labels = circling_spots()
    by_start = {
        start: purity(GMM(6, pca=16, start=start), images.flatten(1), labels)
        for start in ("kmeans", "patches")
    }
    assert by_start["kmeans"] < 0.85 < 0.95 < by_start["patches"]


def test_the_graphs_components_are_the_objects_also_for_unseen_views():
    images, labels = circling_spots()
    points = images.flatten(1)
    graph = GraphComponents(2, links=60)  # with all 60, the two objects are joined
    graph.fit(points[::2])
    table = contingency(graph.predict(points[1::2]), labels[1::2], 2, 2)
    assert sorted(table.flatten().tolist()) == [0, 0, 120, 120]
    assert purity(KMeans(2), points, labels) < 0.6
