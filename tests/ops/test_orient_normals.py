import numpy as np
import pytest
import torch

from pointops import estimate_normals, io, orient_normals, use_reference
from tests import shapes
from tests.examples import assert_identical, cloud


def share_right(xyz, truth, **options):
    points = torch.tensor(xyz)
    signs = torch.randint(2, (len(points), 1)) * 2 - 1
    found = orient_normals(points, estimate_normals(points) * signs, **options)
    return ((found * torch.tensor(truth)).sum(1) > 0).float().mean()


@pytest.mark.parametrize(
    "shape",
    [
        lambda: shapes.torus(6000),
        lambda: shapes.box(6000, (1, 1, 1)),
        lambda: shapes.box(6000, (60, 160, 210)),  # a packet, in millimetres
        lambda: shapes.room(12_000, furnished=False),
        lambda: shapes.room(20_000),
        lambda: (shapes.room(20_000)[0] / 50, shapes.room(20_000)[1]),  # of no known unit
        lambda: shapes.street(30_000, 200),
        lambda: shapes.hills(6000),
        lambda: tuple(x[:, [1, 2, 0]] for x in shapes.hills(6000)),
    ],
)
def test_out_of_objects_into_rooms_and_up_from_terrain(shape):
    assert share_right(*shape()) > 0.99


def test_up_decides_for_terrain():
    xyz, truth = shapes.hills(6000)
    assert share_right(-xyz, -truth, up=[0, 0, -1]) > 0.99


def test_separate_things_are_each_judged():
    (ring, outward), (walls, inward) = shapes.torus(6000), shapes.room(12_000)
    xyz, truth = np.vstack([3 * ring, walls, walls + 50]), np.vstack([outward, inward, inward])
    assert share_right(xyz, truth) > 0.99


@pytest.mark.parametrize(
    ("file", "least"), [("kitchen_mesh.ply", 0.97), ("mustard_bottle/textured.obj", 0.995)]
)
def test_real_scans(data, file, least):
    mesh = pytest.importorskip("trimesh").load_mesh(data / "scans" / file, process=False)
    if file.endswith("obj"):
        mesh.merge_vertices(merge_tex=True, merge_norm=True)
    truth = (
        mesh.vertex_normals if file.endswith("obj") else io.read_scan(data / "scans" / file).normals
    )
    assert share_right(np.array(mesh.vertices), np.array(truth)) > least


@pytest.mark.parametrize("kind", ["volume", "holes", "duplicates", "lattice"])
def test_kernels_give_the_references_signs(kernels, dtype, kind):
    points = cloud(kind, kernels.size(3000, 500)).to(dtype)
    normals = torch.randn_like(points)
    with use_reference():
        expected = orient_normals(points, normals)
    assert_identical(kernels(orient_normals, points, normals), expected)
    assert_identical(expected.abs(), normals.abs())


def test_batches_are_separate_clouds(run):
    first, second = (torch.tensor(x[0]) for x in (shapes.torus(600), shapes.box(600, (2, 2, 1))))
    points = torch.stack([first, second])
    normals = estimate_normals(points, 8)
    expected = torch.stack([orient_normals(*own) for own in zip(points, normals, strict=True)])
    assert_identical(run(orient_normals, points, normals), expected)
    packed = points.flatten(0, 1), normals.flatten(0, 1)
    found = run(orient_normals, *packed, offsets=[0, 600, 600, 1200])
    assert_identical(found, expected.flatten(0, 1))


def test_what_has_no_side_stays_and_gradients_follow_the_signs(run):
    points, truth = map(torch.tensor, shapes.torus(900))
    normals = -2 * truth
    points[0, 0], normals[1], normals[2, 1] = torch.nan, 0, torch.nan
    found = run(orient_normals, points, normals.requires_grad_())
    assert_identical(found[:3], normals[:3])
    assert_identical(found[3:], 2 * truth[3:])
    found.sum().backward()
    assert (normals.grad[3:] == -1).all()


@pytest.mark.parametrize("count", [0, 1, 2, 20])
def test_few_or_coincident_points(run, count):
    assert run(orient_normals, torch.ones(count, 3), torch.ones(count, 3)).abs().eq(1).all()


def test_bad_arguments():
    with pytest.raises(ValueError, match="normals must be"):
        orient_normals(torch.ones(5, 3), torch.ones(4, 3))
    with pytest.raises(ValueError, match="up must be"):
        orient_normals(torch.ones(5, 3), torch.ones(5, 3), up=[1, 0])
