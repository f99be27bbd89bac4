"""Residual blocks. They have no batch norm, so frames and clouds need not share statistics."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointops.models.base.devices import attention_for_any_shape
from pointops.models.networks.surface.lattice import TAPS, Lattice

HEAD_WIDTH = 32
_MOST_KEYS = 4096  # keeps attention linear in large clouds
_SWATCHES = 32


def affine(*layers: Any) -> Tensor:
    """Linear layers side by side, as an (inputs + 1, outputs) matrix whose last row is the bias."""
    return torch.cat([torch.cat([layer.weight.T, layer.bias[None]]) for layer in layers], 1)


class PerCell(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Blocks(nn.ModuleList):
    def forward(self, x: Tensor, lattice: Lattice, level: int) -> Tensor:
        for block in self:
            x = block(x, lattice, level)
        return x

    def layers(self) -> list[Tensor]:
        return [layer for block in self for layer in cast(Local | _Distant, block).layers()]


class Local(nn.Module):
    """Compares each cell with the eight around it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.taps, self.output = nn.Linear(TAPS * width, width), PerCell(width, width)

    def forward(self, x: Tensor, lattice: Lattice, level: int) -> Tensor:
        return x + self.output(lattice.around(level, x, self.taps).relu_())

    def layers(self) -> list[Tensor]:
        return [affine(self.taps), affine(self.output)]


class _Distant(nn.Module):
    """Lets distant parts of one material, or under one lamp, inform each other."""

    def __init__(self, width: int, projected: int, mixed: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, projected))
        self.output = PerCell(mixed, width)

    def forward(self, x: Tensor, lattice: Lattice, level: int) -> Tensor:
        parts = [
            self.mixed(self.project(cloud.flatten(2).mT)).mT.unflatten(2, cloud.shape[2:])
            for cloud in lattice.clouds(level, x)
        ]
        return x + self.output(parts[0] if len(parts) == 1 else torch.cat(parts, 2))

    def layers(self) -> list[Tensor]:
        """The norm's weight and bias become part of the first."""
        norm, linear = cast(tuple[nn.LayerNorm, nn.Linear], self.project)
        bias = linear.bias + (linear.weight * norm.bias).sum(1)
        return [torch.cat([(linear.weight * norm.weight).T, bias[None]]), affine(self.output)]

    def mixed(self, projected: Tensor) -> Tensor:
        """From and to (B, cells, C)."""
        raise NotImplementedError


class Attention(_Distant):
    def __init__(self, width: int) -> None:
        mixed = max(width // (2 * HEAD_WIDTH), 1) * HEAD_WIDTH
        super().__init__(width, 3 * mixed, mixed)

    def mixed(self, projected: Tensor) -> Tensor:
        stride = projected.shape[1] // _MOST_KEYS + 1
        # On a CPU, attention's backward pass is ten times slower in bfloat16.
        with torch.autocast("cpu", enabled=False), attention_for_any_shape(projected):
            heads = projected.to(self.output.weight.dtype).unflatten(2, (3, -1, HEAD_WIDTH))
            query, key, value = heads.permute(2, 0, 3, 1, 4)
            found = F.scaled_dot_product_attention(
                query, key[:, :, ::stride], value[:, :, ::stride]
            )
        return found.transpose(1, 2).flatten(2)


class Palette(_Distant):
    """Sorts cells softly into a few swatches, and compares each cell with its swatches' means."""

    def __init__(self, width: int) -> None:
        super().__init__(width, _SWATCHES + HEAD_WIDTH, HEAD_WIDTH)

    def mixed(self, projected: Tensor) -> Tensor:
        scores, values = projected.split([_SWATCHES, HEAD_WIDTH], 2)
        shares = (2 * scores).softmax(2)
        means = (shares / (shares.sum(1, keepdim=True) + 1)).mT @ values
        return shares @ means - values
