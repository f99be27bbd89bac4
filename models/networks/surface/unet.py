"""From a lattice to its finest cells' rules and light.

The encoder's features go from fine cells to coarse ones. The decoder then builds the albedo from
coarse to fine: at each level it decides how much of the image's new detail is paint.
"""

from collections.abc import Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointops.models.networks.surface import clues
from pointops.models.networks.surface.blocks import (
    Attention,
    Blocks,
    Local,
    Palette,
    PerCell,
    affine,
)
from pointops.models.networks.surface.lattice import TAPS, Lattice
from pointops.models.networks.surface.rules import LOOK, rules_through

_LIGHT_LEVEL = 2  # gives the light direction; attention starts here
_MOST_KEPT = 1.2  # of a detail, since gloss and haze leave less contrast than the paint has
_PADDING = 16  # of a packed layer's outputs
_GUIDE = 8  # what a decoder knows of the albedo so far, and of the light


class UNet(nn.Module):
    def __init__(self, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__()
        finer, coarser, top = widths[:-1], widths[1:], len(widths) - 1
        self.embed = nn.ModuleList(nn.Linear(TAPS * clues.CLUES, width) for width in widths)
        self.widen = nn.ModuleList(map(PerCell, finer, coarser))
        self.narrow = nn.ModuleList(map(PerCell, coarser, finer))
        self.guide = nn.ModuleList(PerCell(_GUIDE, width) for width in finer)
        self.encode, self.decode = nn.ModuleList(), nn.ModuleList()
        for level, (width, count) in enumerate(zip(widths, blocks, strict=True)):
            distant = Attention if level >= _LIGHT_LEVEL else Palette
            before = [Local(width) for _ in range(count // 2)]
            after: list[nn.Module] = [Local(width) for _ in range(count - count // 2)]
            self.encode.append(Blocks(before + [distant(width)] * (level == top)))
            if level > 0:
                after.insert(1, distant(width))
            self.decode.append(Blocks(after))
        self.decide = nn.ModuleList(PerCell(width, 2 * LOOK) for width in widths)
        self.light = PerCell(widths[_LIGHT_LEVEL], 3)
        self.slopes = PerCell(widths[0], LOOK * LOOK)
        self.widths, self.blocks = list(widths), list(blocks)
        self._packed: Tensor | None
        self.register_buffer("_packed", None, persistent=False)

    def fold_in_place(self) -> None:
        self._packed = self.packed()

    def packed(self) -> Tensor:
        """The weights as csrc/core/cells/network.h takes them: in the order in which they run."""
        if self._packed is not None:
            return self._packed
        layers: list[Tensor] = []
        for level, blocks in enumerate(self.encode):
            layers.append(affine(self.embed[level]))
            if level > 0:
                layers.append(affine(self.widen[level - 1]))
            layers += cast(Blocks, blocks).layers()
        for level, blocks in reversed(list(enumerate(self.decode))):
            if level < len(self.narrow):
                layers += map(affine, (self.narrow[level], self.guide[level]))
            heads = {0: [self.slopes], _LIGHT_LEVEL: [self.light]}.get(level, [])
            layers += [*cast(Blocks, blocks).layers(), affine(self.decide[level], *heads)]
        padded = (F.pad(layer, (0, -layer.shape[1] % _PADDING)).flatten() for layer in layers)
        return torch.cat(list(padded)).detach()

    def forward(self, lattice: Lattice) -> tuple[Tensor, Tensor]:
        with torch.autocast(lattice.means.device.type, enabled=False):
            levels = clues.describe_levels(lattice, len(self.embed))
        skips = self._encoded(lattice, levels)
        x, dtype = skips[-1], lattice.means.dtype
        albedo, light = (torch.zeros_like(levels[-1].look) for _ in range(2))
        for index, level in reversed(list(enumerate(levels))):
            if index + 1 < len(levels):
                albedo, light = lattice.finer(index, torch.cat([albedo, light], 1)).split(3, 1)
                shading = level.look - level.detail - albedo
                guide = torch.cat([albedo, shading, clues.lambert(level.normal, light)], 1)
                above = lattice.finer(index, self.narrow[index](x))
                x = skips[index] + above + self.guide[index](guide)
            x = self.decode[index](x, lattice, index)
            kept, change = self.decide[index](x).to(dtype).contiguous().split(LOOK, 1)
            albedo = albedo + _share(kept) * level.detail + change
            if index == _LIGHT_LEVEL:
                light = F.normalize(self.light(x).to(dtype).contiguous())
        slopes = self.slopes(x).to(dtype).contiguous().split(1, 1)
        # Each part of the look keeps a share of its own detail, and takes a little of the others'.
        bounded = [
            _share(slope) if index % (LOOK + 1) == 0 else 0.5 * slope.tanh()
            for index, slope in enumerate(slopes)
        ]
        return rules_through(albedo, torch.cat(bounded, 1), levels[0].look), light

    def _encoded(self, lattice: Lattice, levels: list[clues.Described]) -> list[Tensor]:
        skips: list[Tensor] = []
        for index, level in enumerate(levels):
            told = level.clues.contiguous(memory_format=torch.channels_last)
            x = lattice.around(index, told, cast(nn.Linear, self.embed[index])).relu_()
            if skips:
                x = x + self.widen[index - 1](lattice.coarser(index - 1, skips[-1]))
            skips.append(self.encode[index](x, lattice, index))
        return skips


def _share(logit: Tensor) -> Tensor:
    return _MOST_KEPT * (2 * logit).sigmoid()
