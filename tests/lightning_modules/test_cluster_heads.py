"""Choosing among cluster heads without labels."""

import torch

from lightning_modules.cluster_heads import ClusterHeads
from tests.lightning_modules.helpers import close


def test_the_head_with_the_lowest_loss_gives_the_clusters():
    heads, features = ClusterHeads(5, clusters=4, heads=3), torch.randn(9, 5)
    heads.note(torch.tensor([0.0, -2, -1]))
    close(heads.clusterer().affinities(features), heads(features)[1])
