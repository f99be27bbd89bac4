import torch
from torch import Tensor

from pointops.arguments import Batch
from pointops.clouds import is_present, row_ranges

_PAIRS_AT_ONCE = 2**22  # bounds the memory of the brute-force search


def knn(
    points: Tensor,
    offsets: Tensor | None,
    queries: Tensor | None,
    query_offsets: Tensor | None,
    k: int,
) -> tuple[Tensor, Tensor]:
    batch = Batch(points, offsets)
    asking = batch if queries is None else Batch(queries, query_offsets)
    xyz, query_xyz = (clouds.rows.detach().flatten(0, 1)[:, :3] for clouds in (batch, asking))
    indices = torch.full((len(query_xyz), k), -1, device=points.device)
    ranges = zip(row_ranges(batch), row_ranges(asking, "query_offsets"), strict=True)
    for (begin, end), (query_begin, query_end) in ranges:
        rows = is_present(xyz[begin:end]).nonzero()[:, 0]
        query_rows = query_begin + is_present(query_xyz[query_begin:query_end]).nonzero()[:, 0]
        for chunk in query_rows.split(_PAIRS_AT_ONCE // max(len(rows), 1) + 1):
            squared = squared_length(query_xyz[chunk, None] - xyz[begin + rows])
            nearest = rows[squared.argsort(dim=1, stable=True)[:, :k]]
            indices[chunk, : nearest.shape[1]] = nearest + (0 if offsets is None else begin)
    indices = indices.reshape(*asking.rows.shape[:2], k)
    return distances_to(points, queries, indices), indices


def squared_length(vectors: Tensor) -> Tensor:
    """Rounded as the kernels round it."""
    x, y, z = vectors.unbind(-1)
    return x * x + y * y + z * z


def neighbor_offsets(points: Tensor, queries: Tensor, indices: Tensor) -> Tensor:
    """(B, M, k, 3) vectors from each query to its neighbours; zero for padding."""
    padded = torch.nn.functional.pad(points[..., :3], (0, 0, 0, 1))
    cloud = torch.arange(points.shape[0], device=points.device)[:, None, None]
    return (padded[cloud, indices] - queries[:, :, None, :3]).where(indices[..., None] >= 0, 0)


def distances_to(points: Tensor, queries: Tensor | None, indices: Tensor) -> Tensor:
    squared = squared_length(
        neighbor_offsets(points, points if queries is None else queries, indices)
    )
    apart = squared > 0
    return squared.where(apart, 1).sqrt().where(apart, 0).where(indices >= 0, torch.inf)
