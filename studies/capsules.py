"""`python -m studies capsules`: draws an SCAE's templates, and what each object responds to."""

from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from lightning_modules.scae import SCAE
from studies.sweep.configs import saved_config
from studies.sweep.data import data_flags, load_data
from uvl.callbacks import tile
from uvl.store.model import read_model
from uvl.training.run_files.folder import RunFolder, replacing

EXAMPLES, MOST_IMAGES = 6, 10_000
ACTIVE = 0.5  # the prior presence from which an object counts as responding


def run(run_dir: Path, root: Path | None, out: Path) -> None:
    """Draw `capsules.png` from the run's own test images, which may have moved to `root`."""
    method = read_model(run_dir).require_network().method
    if not isinstance(method, SCAE):
        raise ValueError(f"{run_dir} holds {method.name}; give the folder of an SCAE run")
    config = saved_config(RunFolder(run_dir)) | ({"data.root": str(root)} if root else {})
    images = load_data(data_flags(config)).splits.test.images[:MOST_IMAGES]
    pixels = torch.tensor(images) / 255
    with method.evaluating():
        own = method.pictures(pixels[: method.part_decoder.mask_logits.shape[0]])
    first_set = method.object_decoder.static_poses.shape[1]
    panels = {
        "Each part's template, alone and under its mask": own["templates"],
        "Test images, and their reconstructions from the parts": own["reconstructions"],
        "A column for each object: the mean of the images that hold it, then the first of them": (
            responses(pixels, method.embed_all(images)[:, :first_set])
        ),
    }
    grids = [tile(grid).permute(1, 2, 0).squeeze(2) for grid in panels.values()]
    heights = [grid.shape[0] / grid.shape[1] for grid in grids]
    figure = Figure(figsize=(10, 10 * sum(heights) + 1.1), layout="constrained")
    all_axes = figure.subplots(len(grids), height_ratios=heights)
    for axes, title, grid in zip(all_axes, panels, grids, strict=True):
        axes.imshow(grid, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, size=11)
        axes.set_axis_off()
    with replacing(out / "capsules.png") as staged:
        figure.savefig(staged)
    print(f"The picture is {out / 'capsules.png'}.")


def responses(images: Tensor, presence: Tensor) -> Tensor:
    """Return a grid, (1 + EXAMPLES, objects, C, H, W), of the images that hold each object.

    Its first row has their means. Objects that share their images stand side by side.
    """
    active = (presence > ACTIVE).T
    overlap, order = active.float() @ active.float().T, [0]
    while len(order) < len(active):
        order.append(int(overlap[order[-1]].index_fill(0, torch.tensor(order), -1).argmax()))
    grid = images.new_zeros(1 + EXAMPLES, len(active), *images.shape[1:])
    for column, holds in enumerate(active[order]):
        if len(held := images[holds]):
            grid[0, column] = held.mean(0)
            grid[1 : 1 + len(held), column] = held[:EXAMPLES]
    return grid
