import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import pointops
from pointops import knn
from tests.examples import CLOUD_KINDS, assert_identical, cloud, offsets_of


def brute_force(points, k, queries=None):
    """NumPy, with the documented rounding and tie rule."""
    points, queries = points.numpy(), (points if queries is None else queries).numpy()
    distances, indices = (
        np.full((len(queries), k), np.inf, points.dtype),
        np.full((len(queries), k), -1),
    )
    present = np.flatnonzero(np.isfinite(points).all(1))
    for row in np.flatnonzero(np.isfinite(queries).all(1)):
        x, y, z = (points[present] - queries[row]).T
        squared = x * x + y * y + z * z
        nearest = np.argsort(squared, kind="stable")[:k]
        distances[row, : len(nearest)] = np.sqrt(squared[nearest])
        indices[row, : len(nearest)] = present[nearest]
    return torch.from_numpy(distances), torch.from_numpy(indices)


def assert_same_lists(actual, expected):
    assert_identical(actual[1], expected[1])
    torch.testing.assert_close(
        actual[0], expected[0], atol=0, rtol=torch.finfo(actual[0].dtype).eps
    )


@pytest.mark.parametrize("kind", CLOUD_KINDS)
def test_matches_brute_force(run, dtype, kind):
    for k in (1, 7, 16, 17, 40):
        points = cloud(kind, int(torch.randint(1, run.size(900, 250), ())), dtype)
        assert_same_lists(run(knn, points, k), brute_force(points, k))


@pytest.mark.parametrize("kind", CLOUD_KINDS)
def test_separate_queries(run, dtype, kind):
    points, queries = cloud(kind, run.size(5000, 400), dtype), 2 * cloud("holes", 70, dtype)
    assert_same_lists(run(knn, points, 9, queries), brute_force(points, 9, queries))


def test_large_cloud_matches_scipy(kernels):
    points = cloud("sphere", kernels.size(60_000, 5000), torch.float64)
    distances, indices = KDTree(points).query(points, 16)
    found = kernels(knn, points, 16)
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_allclose(found.distances, distances, rtol=1e-14)


def test_batches_number_rows_within_each_cloud(run):
    points, queries = torch.randn(3, 90, 5), torch.randn(3, 11, 3)
    distances, indices = run(knn, points, 4, queries)
    for i in range(3):
        assert_same_lists((distances[i], indices[i]), brute_force(points[i, :, :3], 4, queries[i]))


def test_packed_clouds_number_rows_of_the_whole(run):
    sizes, query_sizes = [70, 0, 3, 200, 1], [5, 2, 9, 40, 0]
    points, queries = cloud("holes", sum(sizes)), cloud("holes", sum(query_sizes))
    offsets = offsets_of(sizes)
    found = run(knn, points, 5, queries, offsets=offsets, query_offsets=offsets_of(query_sizes))
    own = run(knn, points, 5, offsets=offsets.int())
    for i, (part, asking) in enumerate(
        zip(points.split(sizes), queries.split(query_sizes), strict=True)
    ):
        for result, split, expected in (
            (found, query_sizes, brute_force(part, 5, asking)),
            (own, sizes, brute_force(part, 5)),
        ):
            indices = expected[1].where(expected[1] < 0, expected[1] + offsets[i])
            assert_same_lists([lists.split(split)[i] for lists in result], (expected[0], indices))


def test_fewer_points_than_k_are_padded(run):
    distances, indices = run(knn, torch.tensor([[0.0, 0, 0], [1, 0, 0], [3, 0, 0]]), 5)
    assert indices.tolist() == [[0, 1, 2, -1, -1], [1, 0, 2, -1, -1], [2, 1, 0, -1, -1]]
    assert distances[0].tolist() == [0, 1, 3, np.inf, np.inf]


@pytest.mark.parametrize("k", [101, 2049])
def test_large_k(run, k):
    points = cloud("volume", 3000)
    queries = run.size(None, points[:20])
    assert_same_lists(run(knn, points, k, queries), brute_force(points, k, queries))


@pytest.mark.parametrize("apart", [2e5, 3e38])
def test_distant_points_are_found(run, apart):
    points = torch.tensor([[-apart / 2, 0, 0], [apart / 2, 0, 0]])
    assert run(knn, points, 2).indices.tolist() == [[0, 1], [1, 0]]


def test_half_identical_with_an_outlier(kernels):
    count = kernels.size(1_000_000, 4000)
    points = torch.rand(count, 3)
    points[::2], points[-1] = 0.5, 1e9
    distances, indices = kernels(knn, points, 16)
    assert (indices[::2] == torch.arange(0, 32, 2)).all()
    near_pile = (points[1::2] - 0.5).norm(dim=1).argmin() * 2 + 1
    rows = torch.tensor([1, 3, near_pile, count // 2 + 1, count - 1])
    assert_same_lists((distances[rows], indices[rows]), brute_force(points, 16, points[rows]))


def test_empty_inputs(run):
    assert run(knn, torch.empty(0, 3), 4).indices.shape == (0, 4)
    assert run(knn, torch.empty(0, 5, 3), 4).indices.shape == (0, 5, 4)
    assert run(knn, torch.rand(5, 3), 4, torch.empty(0, 3)).indices.shape == (0, 4)
    assert run(knn, torch.empty(0, 3), 2, torch.rand(1, 3)).indices.tolist() == [[-1, -1]]
    assert (run(knn, torch.rand(3, 3), 4, offsets=[0, 3, 3]).indices[:, 3] == -1).all()


@pytest.mark.parametrize("offsets", [[1, 1, 1, 1], [4, 10], [0, 7, 4, 10], [0, 11], [0]])
def test_wrong_offsets_show_the_right_form(run, offsets):
    with pytest.raises(ValueError, match=r"as in \[0, 4, 10\]"):
        run(knn, torch.rand(10, 3), 2, offsets=offsets)


def test_ties_survive_flushed_denormals(kernels):
    points = cloud("duplicates", 200)
    torch.set_flush_denormal(True)
    try:
        found = kernels(knn, points, 5)
    finally:
        torch.set_flush_denormal(False)
    assert_same_lists(found, brute_force(points, 5))


def test_gradient_at_distance_zero_is_zero(run):
    points = torch.tensor([[1.0, 0, 0], [1, 0, 0], [torch.nan, 0, 0]], requires_grad=True)
    run(knn, points, 3).distances.sum().backward()
    assert_identical(points.grad, torch.zeros(3, 3))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"points": np.zeros((4, 3))}, TypeError, "torch tensor"),
        ({"points": torch.zeros(4, 3, dtype=torch.int32)}, TypeError, "floating point"),
        ({"points": torch.zeros(4, 2)}, ValueError, "x, y, z"),
        ({"points": torch.zeros(3)}, ValueError, r"\(N, C\)"),
        ({"k": 0}, ValueError, "k must"),
        ({"k": 2.5}, TypeError, "integer"),
        ({"offsets": [0.0, 4.0]}, ValueError, "integers"),
        ({"queries": torch.zeros(2, 3).double()}, TypeError, "float64"),
        ({"queries": torch.zeros(2, 2, 3)}, ValueError, "clouds"),
        ({"queries": torch.zeros(2, 3), "offsets": [0, 4]}, ValueError, "query_offsets"),
        ({"query_offsets": [0, 4]}, ValueError, "without queries"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        knn(**{"points": torch.zeros(4, 3), "k": 2} | arguments)


def test_pointcepts_names_say_whose_they_are():
    with pytest.raises(AttributeError, match=r"Pointcept's package .* another library"):
        pointops.knn_query  # noqa: B018
