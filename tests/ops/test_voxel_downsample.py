import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pointops import voxel_downsample
from tests.examples import CLOUD_KINDS, assert_identical, cloud, offsets_of


def with_a_dictionary(clouds, size):
    cells, inverse, offsets = {}, [], [0]
    for number, points in enumerate(clouds):
        for row in points.tolist():
            if not all(map(math.isfinite, row[:3])):
                inverse.append(-1)
                continue
            key = (number, *(math.floor(value / size) for value in row[:3]))
            index, members = cells.setdefault(key, (len(cells), []))
            members.append(row)
            inverse.append(index)
        offsets.append(len(cells))
    means = np.array([np.mean(members, 0) for _, members in cells.values()])
    return torch.tensor(means, dtype=clouds[0].dtype), torch.tensor(inverse), torch.tensor(offsets)


@pytest.mark.parametrize("kind", CLOUD_KINDS)
def test_matches_a_dictionary(run, dtype, kind):
    sizes = [300, 0, 1, run.size(17_000, 700)]
    extra = [0, 3, 2][CLOUD_KINDS.index(kind) % 3]
    points = torch.cat([cloud(kind, sum(sizes), dtype), torch.rand(sum(sizes), extra)], 1)
    found = run(voxel_downsample, points, 0.7, offsets=offsets_of(sizes))
    assert_close(tuple(found), with_a_dictionary(points.split(sizes), 0.7))


def test_a_batch_comes_out_packed(run):
    points = torch.randn(3, 200, 3)
    means, inverse, offsets = run(voxel_downsample, points, 1)
    assert inverse.shape == (3, 200)
    assert_close((means, inverse.flatten(), offsets), with_a_dictionary(list(points), 1))


def test_cells_are_floors(run):
    def along_x(*values):
        return (
            run(voxel_downsample, torch.tensor([[x, 0, 0] for x in values]), 1)
            .points[:, 0]
            .tolist()
        )

    assert along_x(0.1, 0.3) == pytest.approx([0.2])
    assert along_x(-0.1, 0.1) == pytest.approx([-0.1, 0.1])
    assert along_x(-0.0, 0.5) == [0.25]


def test_huge_extent_with_tiny_cells(run, dtype):
    points = (1e6 * torch.rand(500, 3, dtype=dtype)).repeat(2, 1)
    means, inverse, _ = run(voxel_downsample, points, 1e-4)
    assert_identical(means, points[:500])
    assert_identical(inverse, torch.arange(500).repeat(2))


def test_empty_inputs(run):
    for points, offsets in (
        (torch.empty(0, 4), [0, 0]),
        (torch.full((2, 3, 4), torch.nan), [0, 0, 0]),
    ):
        found = run(voxel_downsample, points, 1)
        assert (found.points.shape, found.offsets.tolist()) == ((0, 4), offsets)
        assert (found.inverse == -1).all()


@pytest.mark.parametrize("size", [0, -1, math.nan, math.inf])
def test_bad_voxel_size(size):
    with pytest.raises(ValueError, match="voxel_size"):
        voxel_downsample(torch.rand(4, 3), size)
