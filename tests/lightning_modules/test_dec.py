"""DEC against its equations, and against ClustPy."""

import copy

import pytest
import torch

from lightning_modules import dec
from tests.helpers import digit_batch
from tests.lightning_modules.helpers import SHAPE, close, watched


def test_decs_terms_are_its_equations():
    z, mu = torch.randn(6, 3), torch.randn(4, 3)
    kernel = torch.tensor([[1 / (1 + (a - b).norm() ** 2) for b in mu] for a in z])
    q = torch.stack([row / row.sum() for row in kernel])
    f = q.sum(0)
    p = [[q[i, j] ** 2 / f[j] / (q[i] ** 2 / f).sum() for j in range(4)] for i in range(6)]
    close(dec.soft_assignments(z, mu), q)
    close(dec.target_distribution(q, f), p)


@pytest.fixture
def clustering_dec():
    """Its targets are up to date, and of the very batch that comes with it."""
    method, batch = dec.DEC(SHAPE, 4, hidden=(16,), bottleneck=3), digit_batch(20)
    method.stage_number, method.sample = len(method.stages) - 1, batch.images
    torch.nn.init.normal_(method.encoder[-1].weight, std=3)
    method.centres.data = method.embed(batch.images[:4] / 255).detach()
    method._update_targets()
    return method, batch, method.embed(batch.images / 255)


def test_decs_loss_is_the_divergence_from_its_targets_and_its_clusters_are_the_likeliest(
    clustering_dec,
):
    method, batch, codes = clustering_dec
    q = dec.soft_assignments(codes, method.centres)
    p = dec.target_distribution(q, q.sum(0))
    close(method.losses(batch)["divergence"], (p * (p / q).log()).sum() / 20)
    assert method.own_clusterer().predict(codes.detach()).equal(q.argmax(1))


def test_decs_gradients_are_clustpys(clustering_dec):
    """ClustPy leaves out the targets' entropy, which has no gradient."""
    peer = pytest.importorskip("clustpy.deep.dec")
    method, batch, codes = clustering_dec
    theirs = peer._dec_compression_loss_fn(peer._dec_predict(method.centres, codes, 1.0, None))
    learned = method.centres, method.encoder[-1].weight
    ours = method.losses(batch)["divergence"]
    for pair in zip(*(torch.autograd.grad(loss, learned) for loss in (ours, theirs)), strict=True):
        close(*pair)


def test_dec_trains_layer_by_layer_then_whole_and_holds_its_targets():
    method = dec.DEC(
        SHAPE, 3, (8,), 4, layerwise_share=0.2, clustering_share=0.6, update_interval=4
    )
    before = copy.deepcopy(method.state_dict())

    def changes(trainer, _):
        now = method.state_dict()
        names = [name for name in now if not now[name].equal(before[name])]
        before.update(copy.deepcopy(now))
        layers = {".".join(name.split(".")[:2]) for name in names if "coder" in name}
        return sorted(layers), type(trainer.optimizers[0]).__name__

    seen = watched(method, changes, 10)
    encoder = ["encoder.0", "encoder.1"]
    updated = [*encoder, "target_encoder.0", "target_encoder.1"]
    assert seen == [
        (["decoder.1", "encoder.0"], "AdamW"),
        (["decoder.0", "encoder.1"], "AdamW"),
        *[(["decoder.0", "decoder.1", *encoder], "AdamW")] * 2,
        *[(updated, "SGD"), *[(encoder, "SGD")] * 3, (updated, "SGD"), (encoder, "SGD")],
    ]
