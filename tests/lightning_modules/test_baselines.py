"""SimCLR, BYOL, IIC, DEC and SCAN against their equations, and against lightly and ClustPy."""

import copy
import itertools
import math

import pytest
import torch
from pytorch_lightning import Callback
from torch.nn import functional as F

from lightning_modules import byol, dec, iic, scan
from lightning_modules.backbones import build_backbone, build_feature_maps
from lightning_modules.optimisation import LARS, Optimisation
from lightning_modules.shared.cluster_heads import ClusterHeads
from lightning_modules.simclr import SimCLR
from tests.helpers import Digits, digit_batch, fit

SHAPE, SMALL = (1, 28, 28), {"channels": (4, 8), "features": 16}


def close(ours, expected):
    torch.testing.assert_close(
        ours.detach(), torch.as_tensor(expected).detach(), atol=1e-5, rtol=1e-4
    )


class AfterEachStep(Callback):
    def __init__(self, look):
        self.look, self.seen = look, []

    def on_train_batch_end(self, trainer, method, outputs, batch, _):
        self.seen.append(self.look(trainer, batch))


def watched(method, look, steps, **settings):
    watch = AfterEachStep(look)
    fit(method, Digits(batch_size=8, train_size=64), max_steps=steps, callbacks=[watch], **settings)
    return watch.seen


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


def test_byols_loss_is_its_equation_and_lightlys(monkeypatch):
    from lightly.loss import NegativeCosineSimilarity

    views = list(torch.rand(2, 4, *SHAPE))
    monkeypatch.setattr(byol, "augment", lambda *_, drawn=iter(views): next(drawn))
    method = byol.BYOL(SHAPE, hidden=8, projection=4, **SMALL)
    torch.nn.init.normal_(method.target[1][-1].weight)
    pairs = [
        (method.predictor(method.online(a)), method.target(b)) for a, b in (views, views[::-1])
    ]
    loss = method.losses(digit_batch(4))["prediction"]
    close(loss, sum((F.normalize(q) - F.normalize(z)).square().sum(1).mean() for q, z in pairs))
    close(loss, sum(2 + 2 * NegativeCosineSimilarity()(q, z) for q, z in pairs))
    loss.backward()
    assert all(each.grad is None for each in method.target.parameters())


@pytest.mark.parametrize("accumulated", [1, 2])
def test_byols_target_trails_once_a_step_and_ever_more_slowly(accumulated):
    method = byol.BYOL(SHAPE, hidden=8, projection=4, momentum=0.5, **SMALL)
    weights = [each[1][-1].weight for each in (method.online, method.target)]
    expected = weights[1].clone()
    seen = watched(method, lambda *_: weights[0].clone(), 4, accumulate_grad_batches=accumulated)
    for step, online in enumerate(seen[accumulated - 1 :: accumulated]):
        kept = 1 - 0.5 * (math.cos(math.pi * step / 4) + 1) / 2
        expected = kept * expected + (1 - kept) * online
    close(weights[1], expected)
    assert not weights[1].allclose(weights[0], atol=1e-4)


def test_iics_information_is_its_equation():
    first, second = 2 * torch.randn(2, 3, 7, 4)
    for head, ours in enumerate(iic.mutual_information(first, second)):
        pairs = zip(first[head].softmax(1), second[head].softmax(1), strict=True)
        p = sum(torch.outer(a, b) for a, b in pairs) / 7
        p = (p + p.T) / 2
        cells = itertools.product(range(4), repeat=2)
        close(ours, sum(p[c, d] * (p[c, d] / (p[c].sum() * p[:, d].sum())).log() for c, d in cells))


def test_the_head_with_the_lowest_loss_gives_the_clusters():
    heads, features = ClusterHeads(5, clusters=4, heads=3), torch.randn(9, 5)
    heads.note(torch.tensor([0.0, -2, -1]))
    close(heads.clusterer().affinities(features), heads(features)[1])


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
    for pair in zip(*(torch.autograd.grad(each, learned) for each in (ours, theirs)), strict=True):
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


def test_a_staged_method_needs_a_run_with_an_end():
    with pytest.raises(ValueError, match="its run needs an end"):
        fit(dec.DEC(SHAPE, hidden=(4,)), Digits(), max_epochs=-1)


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


def test_lars_scales_and_decays_the_matrices_alone():
    layer = torch.nn.Linear(4, 3)
    optimiser = LARS(layer.parameters(), {"lr": 30, "momentum": 0.9, "weight_decay": 0.1})
    (w, b), of_w, of_b = (each.detach().clone() for each in layer.parameters()), 0, 0
    for _ in range(3):
        layer.weight.grad, layer.bias.grad = torch.randn(3, 4), torch.randn(3)
        optimiser.step()
        decayed = layer.weight.grad + 0.1 * w
        of_w = 0.9 * of_w + 0.001 * w.norm() / decayed.norm() * decayed
        of_b = 0.9 * of_b + layer.bias.grad
        w, b = w - 30 * of_w, b - 30 * of_b
    close(layer.weight, w)
    close(layer.bias, b)


def test_without_a_warm_up_the_schedule_is_a_cosine():
    method = SimCLR(SHAPE, optimisation=Optimisation("lars", 2, warm_up=0), **SMALL)
    rates = watched(method, lambda trainer, _: trainer.optimizers[0].param_groups[0]["lr"], 4)
    assert rates[:3] == pytest.approx([1 + math.cos(math.pi * (n + 1.5) / 4) for n in range(3)])
    assert Optimisation(warm_up=0).share_of_rate(0, 1000) == pytest.approx(1, abs=1e-5)


def test_the_small_stem_leaves_four_cells_a_side_where_the_usual_one_leaves_one():
    assert build_feature_maps("resnet18", (3, 32, 32), ())[1] == (512, 1, 1)
    assert build_feature_maps("resnet18_cifar", (3, 32, 32), ())[1] == (512, 4, 4)
    network = build_backbone("resnet18_cifar", (3, 32, 32), 512, ())
    assert sum(each.numel() for each in network.parameters()) == 11_168_832
    assert network(torch.rand(2, 3, 32, 32)).min() >= 0  # the pooled maps, with no layer after
