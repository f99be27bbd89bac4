"""Clouds that are no camera's view."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import pointops
from pointops.models import decompose_cloud
from pointops.models.base.chunks import Stream
from pointops.models.base.tallies import finest_tally
from pointops.models.networks.surface import tiles
from tests import shapes


def split(cloud, **options):
    assumed = {}
    result = decompose_cloud(cloud, color_space="linear", explain=assumed.__setitem__, **options)
    return result, assumed


def change(found, expected):
    return float((found - expected).abs().mean() / expected.mean())


def share_wrong(normals, truth):
    return float(((normals.numpy() * truth).sum(1) < np.cos(np.radians(30))).mean())


@pytest.fixture(scope="module")
def room():
    xyz, normals = shapes.room(12_000)
    cloud = shapes.painted(xyz + np.random.default_rng(1).normal(0, 0.004, xyz.shape), normals)
    return cloud, normals, *split(cloud)


def test_a_scan_in_world_coordinates_needs_no_option(room):
    cloud, normals, result, assumed = room
    assert ((result.normals.numpy() * normals).sum(1) > 0).mean() > 0.99
    assert assumed["normals"] == "estimated, with consistent signs"
    assert assumed["up"].startswith("+z (assumed from the scene's planes")
    assert_close(result.albedo * result.shading, torch.tensor(cloud[:, 3:]).float())


def test_order_an_outlier_and_the_viewpoint_change_nothing(room):
    cloud, _, expected, _ = room
    order = np.random.default_rng(2).permutation(len(cloud))
    assert change(split(cloud[order])[0].albedo, expected.albedo[order]) < 0.001
    with_outlier, _ = split(np.vstack([cloud, [1e9, -1e7, 0, 0.5, 0.5, 0.5]]))
    assert change(with_outlier.albedo[:-1], expected.albedo) < 0.005
    viewpoint = np.array([30.5, 20.2, 1.2])
    seen, _ = split(cloud, viewpoint=viewpoint)
    assert ((seen.normals.numpy() * (viewpoint - cloud[:, :3])).sum(1) >= 0).all()
    assert change(seen.albedo, expected.albedo) < 0.04


@pytest.mark.parametrize("up", ["-y", [0.6, 0, 0.8]])
def test_up_is_found_or_taken(room, up):
    cloud, _, expected, _ = room
    turn = np.array(
        [[1, 0, 0], [0, 0, 1], [0, -1, 0]]
        if up == "-y"
        else [[0.8, 0, -0.6], [0, 1, 0], [0.6, 0, 0.8]]
    )
    turned = np.c_[cloud[:, :3] @ turn, cloud[:, 3:]]
    for result, _ in (split(turned), split(turned, up=up)):
        assert -result.view[1].numpy() @ turn[2] > 0.999
        assert change(result.albedo, expected.albedo) < 0.04


@pytest.mark.parametrize("up", ["w", "", [0, 0, 0], [1, 2]])
def test_bad_up(up):
    with pytest.raises(pointops.InputError, match="up must be"):
        split(np.random.rand(9, 6), up=up)


def test_a_room_beside_copies_gets_its_own_scale_and_one_albedo(room, monkeypatch):
    cloud, _, expected, alone = room
    monkeypatch.setattr(tiles, "_TILE", 7000)  # so that tiles cut through rooms
    shifts = np.zeros((3, 6))
    shifts[:, 0] = [0, 7, 14]
    result, assumed = split(np.vstack([cloud + shift for shift in shifts]))
    sizes = [float(x["scale"].split()[2]) for x in (alone, assumed)]
    assert abs(sizes[1] / sizes[0] - 1) < 0.1
    assert all(change(x, expected.albedo) < 0.05 for x in result.albedo.chunk(3))


def test_tiles_leave_no_seam(monkeypatch):
    """A street in one paint, whose light fades to an eighth along it."""
    monkeypatch.setattr(tiles, "_TILE", 3000)
    xyz, normals = shapes.street(30_000, 120)
    color = np.tile(0.6 * 8 ** (-xyz[:, :1] / 120), 3)
    result, _ = split(np.c_[xyz, color], normals=normals)
    stretch = (xyz[:, 0] // 3).astype(int)
    levels = np.bincount(stretch, result.albedo.mean(1).log()) / np.bincount(stretch)
    assert np.abs(np.diff(levels[1:-1])).max() < 0.06
    assert np.ptp(levels) < np.log(2)


def test_normals_are_as_good_as_the_ops_in_a_long_street_and_a_sparse_room():
    dense, sparse = shapes.room(30_000), shapes.room(1500)
    two_rooms = np.vstack([dense[0], sparse[0] + [20, 0, 0]]), np.vstack([dense[1], sparse[1]])
    for (xyz, truth), part in (
        (shapes.street(40_000, 1000), slice(None)),
        (two_rooms, slice(len(dense[0]), None)),
    ):
        plain = pointops.estimate_normals(torch.tensor(xyz))
        plain *= (plain * torch.tensor(truth)).sum(1, keepdim=True).sign()
        result, _ = split(np.c_[xyz, np.full_like(xyz, 0.5)], model="point-net-local")
        assert (
            share_wrong(result.normals[part], truth[part])
            < share_wrong(plain[part], truth[part]) + 0.01
        )


def test_missing_normals_are_estimated_and_a_vertex_at_the_origin_counts():
    xyz, truth = shapes.torus(4000)
    xyz -= xyz[0]
    given = truth.copy()
    given[::2], given[2] = 0, np.nan
    result, assumed = split(shapes.painted(xyz, truth), normals=given)
    assert assumed["normals"] == "the input's own; 2,000 are estimated"
    assert result.valid.all() and share_wrong(result.normals, truth) < 0.01
    assert_close(result.normals[1::2], torch.tensor(truth[1::2]).float())


def test_a_tally_that_grows_too_large_coarsens_and_drops_nothing():
    rows = torch.rand(5000, 3)
    stream = Stream(len(rows), rows.device)
    whole, parts = (
        finest_tally(x, 1 / 64, 600, stream).in_order() for x in ([rows], rows.split(300))
    )
    assert whole.size == parts.size == 1 / 8 and parts.rows[:, -1].sum() == len(rows)
    assert_close(parts.means(), whole.means())
