import copy
import itertools
import math

import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from clustering.kmeans import KMeans
from lightning_modules.infogan import InfoGAN, InformationWeights, paired_mutual_information
from lightning_modules.optimisation import Optimisation
from tests.helpers import Digits, digit_batch, fit


def small_infogan(**settings):
    return InfoGAN((1, 28, 28), noise=4, channels=(4, 8), hidden=16, **settings)


def test_each_player_follows_the_gradient_of_its_own_side_of_equation_6():
    model = small_infogan(weights=InformationWeights(categorical=0.7, continuous=0.3)).double()
    literal, batch, drawn = copy.deepcopy(model), digit_batch(8), []
    model.generator.register_forward_pre_hook(lambda _, inputs: drawn.extend(inputs))
    sum(model.losses(batch).values()).backward()

    one_hot, codes, _ = drawn[0].split([10, 2, 4], dim=1)
    real = literal.critic(literal.to_unit(batch.images))
    fake = literal.critic(literal.generator(drawn[0]))
    density = (-((codes - fake.mean) ** 2) / (2 * fake.deviation**2)).exp()
    density = density / (fake.deviation * math.sqrt(2 * math.pi))
    information = 0.7 * (fake.category.softmax(1) * one_hot).sum(1).log().mean()
    information = information + 0.3 * density.prod(1).log().mean()
    value = real.real.sigmoid().log().mean() + (1 - fake.real.sigmoid()).log().mean()
    losses = {"critic": -value, "generator": -fake.real.sigmoid().log().mean()}
    for player, loss in losses.items():
        parameters = list(getattr(literal, player).parameters())
        expected = torch.autograd.grad(loss - information, parameters, retain_graph=True)
        ours = [weight.grad for weight in getattr(model, player).parameters()]
        torch.testing.assert_close(ours, list(expected))


def test_batch_norms_statistics_describe_real_images_alone():
    model, batch = small_infogan(), digit_batch(8)
    only_real = copy.deepcopy(model.critic)
    only_real(model.to_unit(batch.images))
    model.losses(batch)
    torch.testing.assert_close(model.critic.state_dict(), only_real.state_dict())


def test_the_cluster_is_qs_most_likely_code():
    model, images = small_infogan().eval(), torch.rand(8, 1, 28, 28)
    affinities = model.own_clusterer().affinities(model.embed(images))
    torch.testing.assert_close(affinities, model.critic(images).category)


def test_the_published_objective_teaches_q_the_codes_of_generated_images():
    model = small_infogan(optimisation=Optimisation("adam", 3e-3), generator_learning_rate=1e-2)
    fit(model, Digits(batch_size=32), max_steps=250)
    category = torch.arange(200) % 10
    images = model.generate(category, 2 * torch.rand(200, 2) - 1, torch.randn(200, 4))
    assert (model.critic(images).category.argmax(1) == category).float().mean() > 0.8


def test_the_restart_gives_q_the_clusters_of_k_means(monkeypatch):
    model, fitted = small_infogan(kmeans_epoch=0), []

    class Recording(KMeans):
        def fit(self, features, seed):
            super().fit(features, seed=seed)
            fitted.extend([features, self.predict(features)])

    monkeypatch.setattr("lightning_modules.infogan.KMeans", Recording)
    model.optimisation = Optimisation(learning_rate=1e-20)
    fit(model, Digits(train_size=300), max_steps=1)
    features, clusters = fitted
    assert adjusted_rand_score(clusters, model.own_clusterer().predict(features)) > 0.98


def test_each_later_restart_keeps_the_codes_meaning(monkeypatch):
    model, seen = small_infogan(kmeans_epoch=1), []

    class Recording(KMeans):
        def fit(self, features, seed):
            super().fit(features, seed=seed)
            seen.append((features, model.own_clusterer().predict(features)))

    monkeypatch.setattr("lightning_modules.infogan.KMeans", Recording)
    model.optimisation = Optimisation(learning_rate=1e-20)
    fit(model, Digits(train_size=600), max_epochs=4)
    assert len(seen) == 3
    features, codes_before = seen[-1]
    kept = model.own_clusterer().predict(features) == codes_before
    assert kept.float().mean() > 0.5  # a tenth, were the clusters dealt out at random


@pytest.mark.parametrize("continuous", [0, 2])
def test_pictures_hold_a_row_for_each_code_and_a_sweep_of_each_continuous_one(continuous):
    model = small_infogan(categories=4, continuous=continuous).eval()
    pictures = model.pictures(torch.rand(2, 1, 28, 28))
    assert list(pictures) == ["categories", "sweep_0", "sweep_1"][: 1 + continuous]
    for grid in pictures.values():
        assert len(grid) == 4
        assert not grid[0, 0].equal(grid[0, -1])


def test_as_released_the_continuous_term_is_a_squared_error_and_the_noise_is_uniform():
    model, drawn = small_infogan(as_released=True), []
    model.generator.register_forward_pre_hook(lambda _, inputs: drawn.extend(inputs))
    term = model.losses(digit_batch(64))["continuous"]
    _, codes, noise = drawn[0].split([10, 2, 4], dim=1)
    errors = codes - model.critic(model.generator(drawn[0])).mean
    torch.testing.assert_close(term, errors.square().sum(1).mean() / 2 + math.log(2 * math.pi))
    assert noise.abs().max() <= 1
    assert float(model.generator[1][0][0].weight.detach().std()) == pytest.approx(0.02, rel=0.05)


def test_mutual_information_is_its_equation():
    logits = 3 * torch.randn(10, 3)
    p = logits.softmax(1)
    joint = sum(torch.outer(p[i], p[(i + 5) % 10]) for i in range(10)) / 10
    expected = sum(
        joint[a, b] * math.log(joint[a, b] / (joint[a].sum() * joint[:, b].sum()))
        for a, b in itertools.product(range(3), repeat=2)
    )
    assert float(paired_mutual_information(logits)) == pytest.approx(float(expected), abs=1e-6)
