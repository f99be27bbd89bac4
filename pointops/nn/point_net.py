from collections.abc import Sequence

import torch
from torch import Tensor

from pointops.arguments import Batch, Offsets
from pointops.nn.inputs import Grouped, run_module
from pointops.nn.layer import Freezable
from pointops.nn.shared_mlp import SharedMLP, SharedMLPMax
from pointops.reference.clouds import for_each_row


class PointNet(Freezable):
    """PointNet's segmentation network: (B, N, in_channels) or (N, in_channels) to `out_channels`.

    A first pooled encoder predicts a matrix for each cloud, and each row x becomes x T. The first of
    `encoder_widths` is then each point's feature and the last is pooled; the decoder sees both.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        encoder_widths: Sequence[int] = (64, 128, 1024),
        transform_widths: Sequence[int] = (512, 256),
        decoder_widths: Sequence[int] = (512, 256, 128),
        last_activation: str | None = None,
    ) -> None:
        super().__init__()
        if len(encoder_widths) < 2:
            raise ValueError(f"encoder_widths must have two or more entries, got {encoder_widths}")
        feature, pooled = encoder_widths[0], encoder_widths[-1]
        self.transform_encoder = SharedMLPMax([in_channels, *encoder_widths])
        self.transform_head = _head([pooled, *transform_widths, in_channels**2], None)
        self.point_feature = SharedMLP([in_channels, feature])
        self.encoder = SharedMLPMax(encoder_widths, last_activation=None)
        self.decoder = _head([pooled + feature, *decoder_widths, out_channels], last_activation)

    def forward(self, x: Tensor, offsets: Offsets = None, mask: Tensor | None = None) -> Tensor:
        return run_module(self, x, offsets, mask, self._fused, self._plain)

    def _fused(self, grouped: Grouped) -> Tensor:
        # The transform folds into the first layer, which is cheaper to repeat than to store.
        transform = self._transform(self.transform_encoder.fused(grouped), grouped.rows.shape[2])
        [(weight, bias)] = self.point_feature.fold()
        point_feature = [(weight @ transform.mT, bias)]
        pooled = self.encoder.fused(grouped, point_feature)
        return self.decoder.fused(grouped, point_feature, pooled)

    def _plain(self, batch: Batch) -> Tensor:
        transform = self._transform(self.transform_encoder.plain(batch), batch.rows.shape[2])
        rows = (batch.rows[..., None] * for_each_row(transform, batch)).sum(-2)
        point_feature = Batch(self.point_feature.plain(Batch(rows, batch.offsets)), batch.offsets)
        return self.decoder.plain(point_feature, self.encoder.plain(point_feature))

    def _transform(self, pooled: Tensor, channels: int) -> Tensor:
        entries = self.transform_head.plain(Batch(pooled[None], None))[0]
        identity = torch.eye(channels, dtype=entries.dtype, device=entries.device)
        return entries.unflatten(1, (channels, channels)) + identity


def _head(widths: Sequence[int], last_activation: str | None) -> SharedMLP:
    """A stack whose last layer has no norm."""
    norm = [True] * (len(widths) - 2) + [False]
    return SharedMLP(widths, norm=norm, last_activation=last_activation)
