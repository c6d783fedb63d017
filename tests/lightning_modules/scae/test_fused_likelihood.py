"""The CPU kernel against the dense form, and the dense form against the equations."""

import itertools
import math
from dataclasses import replace

import pytest
import torch

from lightning_modules.scae import poses
from lightning_modules.scae.fused_likelihood import can_fuse, fused_log_likelihood
from lightning_modules.scae.scene import Scene, dense_log_likelihood

BATCH, PARTS = 18, 5
AWKWARD_POSES = {
    "off the canvas": [0.3, 0.1, 5.0, -0.1, 0.3, -4.0],
    "across an edge": [0.5, 0.13, 0.97, -0.11, 0.5, -0.93],
    "tiny": [0.011, 0.002, 0.07, -0.001, 0.012, 0.05],
    "larger than the canvas": [3.1, 0.2, 0.1, 0.3, 2.9, -0.1],
    "upright": [0.513, 0.0, 0.017, 0.0, 0.471, 0.023],
    "quarter turn": [0.0, 0.513, 0.017, -0.471, 0.0, 0.023],
    "mirrored": [-0.53, 0.11, 0.1, 0.13, 0.47, 0.2],
    "a line": [0.5, 0.25, 0.013, 0.25, 0.125, 0.037],
    "nearly a line": [0.5, 0.25, 0.013, 0.25, 0.135, 0.037],
    "a point": [0.0, 0.0, 0.1, 0.0, 0.0, 0.1],
}


def random_scene(channels=1, alpha=False, shared=True, sigma=0.5, batch=BATCH):
    maps = 1 if shared else batch
    masks = torch.randn(maps, PARTS, 7, 7)
    return Scene(
        templates=torch.rand(maps, PARTS, channels, 7, 7),
        masks=masks.sigmoid() if alpha else masks,
        masks_are_alpha=alpha,
        colours=torch.rand(batch, PARTS, channels),
        pose=poses.from_raw(0.3 * torch.randn(6, batch, PARTS)),
        presence=0.01 + 0.99 * torch.rand(batch, PARTS),
        background=torch.rand(channels),
        background_logit=torch.tensor(0.7),
        sigma=sigma,
    )


def value_and_gradients(likelihood, scene, images, dtype):
    leaves = {
        name: field.to(dtype).clone().requires_grad_()
        for name, field in vars(scene).items()
        if torch.is_tensor(field)
    }
    value = likelihood(replace(scene, **leaves), images.to(dtype))
    (-3 * value).backward()
    return {"value": value.detach()} | {name: leaf.grad for name, leaf in leaves.items()}


def assert_fused_is_dense(scene, images):
    assert can_fuse(scene)
    assert_is_dense(fused_log_likelihood, scene, images)


def assert_is_dense(likelihood, scene, images):
    fused = value_and_gradients(likelihood, scene, images, torch.float32)
    dense = value_and_gradients(dense_log_likelihood, scene, images, torch.float64)
    assert float(fused.pop("value")) == pytest.approx(float(dense.pop("value")), rel=1e-5)
    for name, expected in dense.items():
        tolerance = 2e-4 * float(expected.abs().max())
        assert tolerance > 0, name
        assert float((fused[name] - expected).abs().max()) <= tolerance, name


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("alpha", [False, True])
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("sigma", [1.0, 0.2])
def test_value_and_all_gradients(channels, alpha, shared, sigma):
    scene = random_scene(channels, alpha, shared, sigma)
    assert_fused_is_dense(scene, torch.rand(BATCH, channels, 13, 18))


@pytest.mark.parametrize("alpha", [False, True])
@pytest.mark.parametrize("pose", AWKWARD_POSES)
def test_awkward_poses(pose, alpha):
    scene = random_scene(alpha=alpha, batch=3)
    scene.pose[:, :, :2] = torch.tensor(AWKWARD_POSES[pose])[:, None, None]
    assert_fused_is_dense(scene, torch.rand(3, 1, 16, 16))


def test_the_number_of_threads_changes_no_bit():
    scene, images, usual = random_scene(), torch.rand(BATCH, 1, 16, 16), torch.get_num_threads()
    results = []
    try:
        for threads in 1, 2:
            torch.set_num_threads(threads)
            results.append(value_and_gradients(fused_log_likelihood, scene, images, torch.float32))
    finally:
        torch.set_num_threads(usual)
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_scenes_outside_the_kernels_range_go_to_the_dense_form():
    scene = random_scene()
    assert not can_fuse(replace(scene, sigma=0.01))
    assert not can_fuse(replace(scene, masks=100 * scene.masks))
    assert not can_fuse(replace(scene, pose=scene.pose.double()))
    assert not can_fuse(replace(scene, pose=scene.pose * math.nan))


def sample(grid, x, y):
    """Bilinear, 0 outside, with x and y in [-1, 1]."""
    side = len(grid)
    column, row = ((x + 1) * side - 1) / 2, ((y + 1) * side - 1) / 2
    return sum(
        float(grid[i, j]) * max(0, 1 - abs(row - i)) * max(0, 1 - abs(column - j))
        for i, j in itertools.product(range(side), repeat=2)
    )


@pytest.mark.parametrize("alpha", [False, True])
def test_the_dense_form_is_equations_6_to_8(alpha):
    scene, image = random_scene(alpha=alpha, batch=1), torch.rand(5, 6)
    expected = 0
    for row, column in itertools.product(range(5), range(6)):
        place = torch.tensor([(2 * column + 1) / 6 - 1, (2 * row + 1) / 5 - 1])
        components = [(math.exp(scene.background_logit), float(scene.background))]
        for m in range(PARTS):
            matrix = scene.pose[:, 0, m].view(2, 3)
            x, y = torch.linalg.solve(matrix[:, :2], place - matrix[:, 2]).tolist()
            mask = sample(scene.masks[0, m], x, y)
            weight = scene.presence[0, m] * (mask if alpha else math.exp(mask))
            mean = scene.colours[0, m, 0] * sample(scene.templates[0, m, 0], x, y)
            components.append((weight, mean))
        density = sum(
            weight * torch.distributions.Normal(mean, 0.5).log_prob(image[row, column]).exp()
            for weight, mean in components
        )
        expected += math.log(density / sum(weight for weight, _ in components))
    assert float(dense_log_likelihood(scene, image[None, None])) == pytest.approx(expected, 1e-5)
