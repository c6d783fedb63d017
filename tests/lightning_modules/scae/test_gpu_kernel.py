"""The Triton kernel against the dense form: on a GPU if there is one, else in the interpreter."""

from dataclasses import replace

import pytest
import torch

from tests.lightning_modules.scae.test_fused_likelihood import (
    AWKWARD_POSES,
    assert_is_dense,
    random_scene,
)

kernel = pytest.importorskip("lightning_modules.scae.gpu_kernel")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def on_the_device(scene, images):
    moved = {
        name: field.to(DEVICE) for name, field in vars(scene).items() if torch.is_tensor(field)
    }
    return kernel.triton_log_likelihood(replace(scene, **moved), images.to(DEVICE)).cpu()


@pytest.mark.parametrize(
    ("channels", "alpha", "shared", "sigma"),
    [(1, False, True, 1.0), (1, True, False, 0.2), (3, False, False, 0.5), (2, True, True, 0.05)],
)
def test_value_and_all_gradients(channels, alpha, shared, sigma):
    scene = random_scene(channels, alpha, shared, sigma, batch=2)
    assert_is_dense(on_the_device, scene, torch.rand(2, channels, 15, 19))  # over one block


@pytest.mark.parametrize("alpha", [False, True])
def test_awkward_poses(alpha):
    for poses in torch.tensor(list(AWKWARD_POSES.values())).split(4):
        scene = random_scene(alpha=alpha, batch=1)
        scene.pose[:, 0, : len(poses)] = poses.T
        assert_is_dense(on_the_device, scene, torch.rand(1, 1, 16, 16))


def test_it_compiles_as_one_graph():
    compiled = torch.compile(on_the_device, fullgraph=True, backend="aot_eager")
    assert_is_dense(compiled, random_scene(batch=1), torch.rand(1, 1, 8, 8))
