"""Tensors as plain memory."""

import pytest
import torch

from stepwatch.torch._guard import tensors

pytestmark = pytest.mark.release_only


@pytest.mark.parametrize(
    ("view", "first", "last"),
    [
        (lambda whole: whole, 0, 23),
        (lambda whole: whole.t(), 0, 23),
        (lambda whole: whole[1:3, 1::2], 7, 17),
        (lambda whole: whole[:, 2], 2, 20),
        (lambda whole: whole[1].expand(5, 6), 6, 11),
        (lambda whole: whole[2, 3], 15, 15),
    ],
)
def test_a_views_memory_runs_from_its_first_element_to_its_last_with_the_gaps(view, first, last):
    donor, victim = torch.arange(24.0).view(4, 6), torch.full((4, 6), -1.0)
    tensors.memory_of(view(victim)).copy_(tensors.memory_of(view(donor)))
    assert victim.flatten().tolist() == [n if first <= n <= last else -1 for n in range(24)]
    start = victim.data_ptr()
    assert tensors.range_of(view(victim)) == (start + 4 * first, start + 4 * (last + 1))


def test_an_empty_view_has_no_memory():
    assert len(tensors.memory_of(torch.zeros(4, 6)[:0, ::2])) == 0
