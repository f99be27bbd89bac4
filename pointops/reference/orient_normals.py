import torch
from torch import Tensor

_FULL_VOTE = 1 << 20


def join_patches(points: Tensor, normals: Tensor, neighbors: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's patch, named by one of its rows, and whether their signs differ."""
    count = len(points)
    rows = torch.arange(count, device=points.device)
    first = rows.repeat_interleave(neighbors.shape[1])
    second = neighbors.flatten().where(neighbors.flatten() >= 0, first)
    votes = _votes(points[second] - points[first], normals[first], normals[second])
    patches, flips = rows, torch.zeros_like(rows, dtype=torch.bool)
    while (is_edge := (first != second) & (votes != 0)).any():
        first, second, votes = first[is_edge], second[is_edge], votes[is_edge]
        roots, differs = _joined(rows, first, second, votes)
        patches, flips = roots[patches], flips ^ differs[patches]
        votes = votes.where(differs[first] == differs[second], -votes)
        first, second = roots[first], roots[second]
        edges = first.minimum(second) * count + first.maximum(second)
        edges, inverse = edges.unique(return_inverse=True)
        first, second = edges // count, edges % count
        votes = torch.zeros_like(edges).index_add_(0, inverse, votes)
    return patches, flips


def _votes(steps: Tensor, first: Tensor, second: Tensor) -> Tensor:
    def dot(a: Tensor, b: Tensor) -> Tensor:
        x, y, z = (a * b).unbind(1)
        return x + y + z

    lengths = dot(steps, steps)
    along = (dot(first, steps) * dot(second, steps) / lengths).where(lengths > 0, 0)
    agreement = dot(first, second) - along
    squared = agreement * agreement
    return (agreement * squared * squared * squared * _FULL_VOTE).where(squared < 2, 0).long()


def _joined(rows: Tensor, first: Tensor, second: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
    """Each patch follows its strongest vote, or of equal ones that with the highest row."""
    strengths = votes.float().abs().view(torch.int32).long() << 32 | (votes < 0)
    choices = rows << 1
    for own, other in ((first, second), (second, first)):
        choices.scatter_reduce_(0, own, strengths | other << 1, "amax")
    parents, differs = (choices & 0xFFFFFFFF) >> 1, (choices & 1).bool()
    is_root = (parents[parents] == rows) & (rows < parents)
    parents, differs = rows.where(is_root, parents), differs & ~is_root
    while not parents[parents].equal(parents):
        parents, differs = parents[parents], differs ^ differs[parents]
    return parents, differs
