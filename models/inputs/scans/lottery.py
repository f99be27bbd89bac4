"""Samples of a cloud that depend on neither its order nor how processes share it."""

from typing import NamedTuple

import torch
from torch import Tensor

from pointops.models.base.chunks import Chunk, Stream
from pointops.models.base.statistics import SAMPLES, sample_ranks

_ODD_FACTORS = (0x2C1B3C6D, 0x297A2D39, 0x5BD1E995)
_LOTS = 1 << 31


def lots_of(xyz: Tensor) -> Tensor:
    """A hash of each of (3, N) positions, from 0 to 2^31."""
    words = xyz.contiguous().view(torch.int32)
    if xyz.dtype == torch.float64:
        words = words[:, ::2] ^ words[:, 1::2]
    mixed = torch.zeros_like(words[0])
    for word, factor in zip(words, _ODD_FACTORS, strict=True):
        mixed = (mixed ^ word ^ (word >> 15)).mul_(factor)
        mixed ^= mixed >> 13
    return mixed.mul_(_ODD_FACTORS[0]).bitwise_and_(_LOTS - 1)


class Sample(NamedTuple):
    rows: Tensor  # this process's candidates
    picks: Tensor  # among those of all processes
    stream: Stream

    def of(self, layer: Tensor) -> Tensor:
        """Its rows in the order of their lots: SAMPLES of them, or all that there are."""
        return self.stream.gather(layer[self.rows])[self.picks].to(self.stream.device)

    def repeated(self) -> "Sample":
        """With SAMPLES rows, even if the cloud has fewer."""
        count = torch.tensor(len(self.picks), device=self.picks.device)
        return self._replace(picks=self.picks[sample_ranks(count)])


def draw(lots: Tensor, selected: Tensor, stream: Stream) -> Sample | None:
    """The selected rows with the lowest lots, or None if no process has selected any."""
    total = int(stream.gather(selected.count_nonzero()[None]).sum())
    if total == 0:
        return None
    share = 2 * SAMPLES / total
    while True:  # repeats only if many points coincide
        highest = int(min(share, 1) * (_LOTS - 1))
        parts = []
        for chunk in stream.quiet().chunks("", Chunk.LARGE):
            rows = ((lots[chunk] <= highest) & selected[chunk]).nonzero()[:, 0] + chunk.start
            parts.append(rows[lots[rows].argsort(stable=True)[:SAMPLES]])
        rows = torch.cat(parts)
        picks = stream.gather(lots[rows]).argsort(stable=True)[:SAMPLES]
        if len(picks) == min(total, SAMPLES):
            return Sample(rows, picks, stream)
        share *= 16
