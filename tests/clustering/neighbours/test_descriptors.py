"""Descriptors see what is alike, whatever the light, the turn or the size."""

import torch
from torch.nn import functional as F

from clustering.neighbours.descriptors import lie_at_any_angle, outlines, ring_spectra
from clustering.neighbours.pairing import link_similar
from datamodules.augmentation import Augmentation, augment
from tests.helpers import digit_batch


def test_outlines_pass_over_light_and_a_smooth_background():
    shapes = F.pad((digit_batch(50).images > 127).float(), [4] * 4)
    clouds = F.interpolate(torch.rand(50, 1, 4, 4), 36, mode="bicubic")
    dimmed = 0.3 * shapes + clouds

    def found(describe):
        first, second = (F.normalize(describe(images).flatten(1)) for images in (shapes, dimmed))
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
