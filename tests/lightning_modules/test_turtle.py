"""TURTLE against its paper's equations."""

import torch
from torch.nn import functional as F

from datamodules.images import Batch
from lightning_modules.turtle import TURTLE


def rows(count=24, width=6):
    return torch.randint(256, (count, 1, 1, width), dtype=torch.uint8)


def test_turtle_scores_a_labelling_by_a_classifier_that_adam_fits_to_it():
    method, images = TURTLE((1, 1, 6), clusters=3, heads=2, entropy_weight=4), rows()
    features, expected = method.embed(images / 255), 0
    for labels in method.heads(features).softmax(2):
        classifier = torch.nn.Linear(6, 3)
        for weight in classifier.parameters():
            torch.nn.init.zeros_(weight)
        adam = torch.optim.Adam(classifier.parameters(), lr=method.inner_rate)
        for _ in range(10):
            adam.zero_grad()
            F.cross_entropy(classifier(features), labels.detach()).backward()
            adam.step()
        entropy = torch.special.entr(labels.mean(0)).sum()
        expected += (F.cross_entropy(classifier(features).detach(), labels) - 4 * entropy) / 2
    found = sum(method.losses(Batch(images, torch.arange(24))).values())
    torch.testing.assert_close(found, expected)
    weight = method.heads.linear.weight
    torch.testing.assert_close(*(torch.autograd.grad(total, weight) for total in (found, expected)))
