"""SimCLR against its equation, and against lightly."""

import torch
from torch.nn import functional as F

from lightning_modules.simclr import SimCLR
from tests.helpers import digit_batch
from tests.lightning_modules.helpers import SHAPE, SMALL, close


def test_simclrs_loss_is_its_equation_and_lightlys(monkeypatch):
    from lightly.loss import NTXentLoss

    views = torch.rand(8, *SHAPE)
    monkeypatch.setattr("lightning_modules.simclr.augment", lambda *_: views)
    method = SimCLR(SHAPE, temperature=0.2, **SMALL)
    z = method.projector(method.encoder(views))
    s = F.cosine_similarity(z[:, None], z, dim=2) / 0.2

    def of_pair(i, j):
        return -(s[i, j].exp() / sum(s[i, k].exp() for k in range(8) if k != i)).log()

    loss = method.losses(digit_batch(4))["nt_xent"]
    close(loss, sum(of_pair(k, k + 4) + of_pair(k + 4, k) for k in range(4)) / 8)
    close(loss, NTXentLoss(0.2)(*z.chunk(2)))
