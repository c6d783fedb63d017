"""SCAN against its equations, and its mining of neighbours."""

import torch
from torch.nn import functional as F

from lightning_modules import scan
from tests.lightning_modules.helpers import SHAPE, SMALL, close, watched


def test_scans_clustering_terms_are_its_equation():
    anchors, neighbours = torch.randn(2, 3, 7, 4)
    for head, ours in enumerate(zip(*scan.clustering_terms(anchors, neighbours), strict=True)):
        x, k = anchors[head].softmax(1), neighbours[head].softmax(1)
        close(ours[0], -sum(torch.dot(a, b).log() for a, b in zip(x, k, strict=True)) / 7)
        close(ours[1], -sum(share * share.log() for share in x.sum(0) / 7))


def test_self_labelling_is_a_balanced_cross_entropy_of_the_confident():
    plain, augmented = 4 * torch.randn(40, 5), torch.randn(40, 5)
    confidence, clusters = plain.softmax(1).max(1)
    sure = confidence > 0.9
    weights = 1 / torch.bincount(clusters[sure], minlength=5).clamp_min(1)
    assert 5 < sure.sum() < 35
    expected = F.cross_entropy(augmented[sure], clusters[sure], weights)
    close(scan.self_labelling_loss(plain, augmented, 0.9), expected)
    assert scan.self_labelling_loss(plain, augmented, 1) == 0


def test_scan_mines_its_neighbours_once_when_the_pretext_ends():
    shares = {"pretext_share": 0.15, "self_labelling_share": 0.25}
    method = scan.SCAN(SHAPE, 3, nearest_neighbours=2, **shares, **SMALL)
    nearest = []

    def look(trainer, batch):
        images = torch.tensor(trainer.datamodule.splits.train.images)
        if trainer.global_step == 3:
            unit = F.normalize(method.neighbour_features(images).double())
            nearest.append((unit @ unit.T).fill_diagonal_(-2).topk(2).indices)
        if batch.partners.equal(batch.images):
            return method.stage, "itself"
        among = images[nearest[0][batch.indices]] == batch.partners[:, None]
        return method.stage, bool(among.flatten(2).all(2).any(1).all())

    assert watched(method, look, 20) == [
        *[("pretext", "itself")] * 3, *[("clustering", True)] * 12, *[("self-labelling", True)] * 5,
    ]  # fmt: skip
