from typing import NamedTuple

import torch
from torch import Tensor

from pointops.arguments import Batch, Offsets, as_count, as_points, require_same_device
from pointops.backend import launch
from pointops.ops.registry import Op
from pointops.reference import knn as reference


class Neighbors(NamedTuple):
    distances: Tensor
    indices: Tensor


def knn(
    points: Tensor,
    k: int,
    queries: Tensor | None = None,
    *,
    offsets: Offsets = None,
    query_offsets: Offsets = None,
) -> Neighbors:
    """The exact k nearest points of each query, or of each point, itself included.

    Distances are Euclidean and ascending, and ties go to the lower index. Indices are int64 rows of
    `points` (within the cloud for a (B, N, C) batch). Lists are padded with inf and -1.
    """
    batch = as_points(points, offsets)
    if queries is None:
        if query_offsets is not None:
            raise ValueError("query_offsets was given without queries")
        distances, indices = knn_op(*batch, None, None, as_count(k))
    else:
        asking = as_points(queries, query_offsets, "queries")
        require_same_device(points, queries, "queries")
        if asking.rows.dtype != batch.rows.dtype:
            raise TypeError(f"queries are {queries.dtype}, but points are {points.dtype}")
        if (offsets is None) != (query_offsets is None):
            raise ValueError("packed points and queries need both offsets and query_offsets")
        if asking.clouds != batch.clouds:
            raise ValueError(f"points has {batch.clouds} clouds, but queries has {asking.clouds}")
        distances, indices = knn_op(*batch, *asking, as_count(k))
    rows = (points if queries is None else queries).shape[:-1]
    return Neighbors(distances.reshape(*rows, k), indices.reshape(*rows, k))


def _allocate(
    points: Tensor,
    offsets: Tensor | None,
    queries: Tensor | None,
    query_offsets: Tensor | None,
    k: int,
) -> tuple[Tensor, Tensor]:
    shape = (*(points if queries is None else queries).shape[:2], k)
    return points.new_empty(shape), points.new_empty(shape, dtype=torch.int64)


def _run(
    points: Tensor,
    offsets: Tensor | None,
    queries: Tensor | None,
    query_offsets: Tensor | None,
    k: int,
) -> tuple[Tensor, Tensor]:
    Batch(points, offsets).check_offsets()
    if queries is not None:
        Batch(queries, query_offsets).check_offsets("query_offsets")
    outputs = _allocate(points, offsets, queries, query_offsets, k)
    launch("knn", points, offsets, queries, query_offsets, *outputs)
    return outputs


def _distances(
    outputs: tuple, points: Tensor, offsets: object, queries: Tensor | None, *_: object
) -> Tensor:
    return reference.distances_to(points, queries, Neighbors(*outputs).indices)


knn_op = Op(
    "knn(Tensor points, Tensor? offsets, Tensor? queries, Tensor? query_offsets, int k)"
    " -> (Tensor, Tensor)",
    _run,
    _allocate,
    reference.knn,
)
knn_op.differentiate_as(_distances)
