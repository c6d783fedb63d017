"""TEMI against its paper's equations."""

import math

import pytest
import torch

from datamodules.images import Batch
from lightning_modules.temi import TEMI, weighted_pmi_loss
from tests.lightning_modules.test_turtle import rows


def test_temis_loss_is_the_symmetric_pmi_that_all_teachers_weigh():
    students, teachers = torch.randn(2, 3, 8, 4).softmax(3)
    shares = torch.randn(3, 4).softmax(1)

    def pmi(head, x, other):
        terms = (students[head, x] * teachers[head, other]) ** 0.6 / shares[head]
        return math.log(terms.sum())

    def loss(head, x, other):
        weight = sum(teachers[teacher, x] @ teachers[teacher, other] for teacher in range(3)) / 3
        return -weight * (pmi(head, x, other) + pmi(head, other, x)) / 2

    expected = [sum(loss(head, x, x + 4) for x in range(4)) / 4 for head in range(3)]
    found = weighted_pmi_loss(students.log(), teachers.log(), shares, 0.6)
    assert found.tolist() == pytest.approx(list(map(float, expected)), abs=1e-5)


def test_temis_teachers_trail_its_students():
    method = TEMI((1, 1, 6), momentum=0.75)
    before = method.teachers.linear.bias.clone()
    method.heads.linear.bias.data += 1
    method.losses(Batch(rows(), torch.arange(24)))
    torch.testing.assert_close(method.teachers.linear.bias, before + 0.25)
