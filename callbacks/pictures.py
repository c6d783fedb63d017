"""Draws the pictures that TensorBoard shows beside the curves."""

import io

import torch
from matplotlib.figure import Figure
from PIL import Image
from pytorch_lightning import Trainer
from pytorch_lightning.loggers import TensorBoardLogger
from tensorboard.compat.proto.summary_pb2 import Summary
from torch import Tensor
from torch.nn import functional as F
from torch.utils.tensorboard import SummaryWriter

from clustering.assignment import UNNAMED, contingency
from clustering.neighbours.descriptors import average_to
from lightning_modules.method import Method

from .evaluator import Evaluation, Evaluator

COLUMNS, FRAME_MILLISECONDS = 16, 120
MOST_ROWS = 32
MOST_CLASSES_WITH_COUNTS = 20
PROJECTED_IMAGES = 2000
PROJECTED_SIDE = 32


def draw_pictures(
    trainer: Trainer, evaluator: Evaluator, evaluation: Evaluation, prefix: str, step: int
) -> None:
    """Draw an evaluation's clusters and confusion, and whatever the method offers of its own."""
    method = evaluator.method
    for writer in _writers(trainer):
        with method.evaluating():
            own = method.pictures(method.to_unit(torch.tensor(evaluation.split.images[:COLUMNS])))
            shown = method.cluster_pictures() if evaluator.headline is None else None
        for name, grid in (own | {"cluster_samples": cluster_samples(evaluation)}).items():
            writer.add_image(f"{prefix}/{name}", tile(grid), step)
        if shown is not None:
            frames = [tile(cluster_samples(evaluation, frame)) for frame in shown.unbind(1)]
            add_animation(writer, f"{prefix}/clusters_turning", frames, step)
        if evaluation.accuracy is not None:
            writer.add_figure(f"{prefix}/confusion", confusion_figure(evaluation), step)


def fill_projector(trainer: Trainer, method: Method, test: Evaluation) -> None:
    """Give TensorBoard's embedding projector the first test images and their features."""
    shown = test.split.take(slice(PROJECTED_IMAGES))
    side = min(PROJECTED_SIDE, max(shown.images.shape[2:]))  # the projector needs small squares
    small = [average_to(batch.float(), side, side).cpu() for batch in method.batches(shown.images)]
    clusters = test.scored[0].clusters[: len(shown)]
    for writer in _writers(trainer):
        writer.add_embedding(
            test.features[: len(shown)].cpu(),
            metadata=list(zip(clusters.tolist(), shown.labels.tolist(), strict=True)),
            metadata_header=["cluster", "label"],
            label_img=torch.cat(small),
            global_step=trainer.global_step,
            tag="test",
        )


def tile(grid: Tensor) -> Tensor:
    """Join a grid of (rows, columns, C, H, W) into one image, with grey lines between cells."""
    cells = F.pad(grid.float().cpu().clamp(0, 1), [1, 1, 1, 1], value=0.3)
    return cells.permute(2, 0, 3, 1, 4).flatten(3, 4).flatten(1, 2)


def add_animation(writer: SummaryWriter, tag: str, frames: list[Tensor], step: int) -> None:
    """Write frames to TensorBoard as a GIF, since `add_video` would need MoviePy."""
    pixels = (255 * torch.stack(frames)).byte().expand(-1, 3, -1, -1).permute(0, 2, 3, 1)
    (first, *later), gif = map(Image.fromarray, pixels.numpy()), io.BytesIO()
    first.save(gif, "gif", save_all=True, append_images=later, duration=FRAME_MILLISECONDS, loop=0)
    image = Summary.Image(encoded_image_string=gif.getvalue())
    writer._get_file_writer().add_summary(Summary(value=[{"tag": tag, "image": image}]), step)


def cluster_samples(evaluation: Evaluation, pictures: Tensor | None = None) -> Tensor:
    """Return a grid with a row of first members for each of the largest clusters, by class.

    The method's own picture of each cluster, if given, comes before them.
    """
    clusters, classes = evaluation.scored[0].clusters, evaluation.classes
    largest = evaluation.sizes.argsort(descending=True)
    shown = sorted(largest[:MOST_ROWS].tolist(), key=lambda c: c if classes is None else classes[c])
    grid = torch.zeros(len(shown), COLUMNS, *evaluation.split.images.shape[1:])
    for row, cluster in zip(grid, shown, strict=True):
        members = (clusters == cluster).nonzero()[:COLUMNS, 0].numpy()
        row[: len(members)] = torch.tensor(evaluation.split.images[members]) / 255
    if pictures is None:
        return grid
    sized = F.interpolate(pictures[shown].cpu(), grid.shape[3:], mode="area")
    return torch.cat([sized[:, None].expand_as(grid[:, :1]), grid], 1)


def confusion_figure(evaluation: Evaluation) -> Figure:
    labels = torch.from_numpy(evaluation.split.labels)
    named = evaluation.fitted[0].names[evaluation.assignment][evaluation.scored[0].clusters]
    labels, named = labels[labels >= 0], named[labels >= 0]
    classes = int(max(labels.max(), named.max())) + 1
    columns = [*map(str, range(classes)), *(["none"] if UNNAMED in named else [])]
    table = contingency(labels, named.where(named != UNNAMED, classes), classes, len(columns))

    figure = Figure(figsize=(5.5, 5))
    axes = figure.subplots()
    axes.imshow(table.sqrt().numpy(), cmap="Blues")  # the root lets small counts show
    axes.set(xlabel="class of the image's cluster", ylabel="true class")
    axes.set_title(f"{evaluation.assignment} accuracy {evaluation.accuracy:.4f}")
    if classes <= MOST_CLASSES_WITH_COUNTS:
        axes.set(xticks=range(len(columns)), xticklabels=columns, yticks=range(classes))
        for row, column in table.nonzero().tolist():
            count = int(table[row, column])
            colour = "white" if count > table.max() / 3 else "black"
            axes.text(column, row, str(count), ha="center", va="center", size=8, color=colour)
    return figure


def _writers(trainer: Trainer) -> list[SummaryWriter]:
    return [board.experiment for board in trainer.loggers if isinstance(board, TensorBoardLogger)]
