from collections.abc import Sequence

import torch
from torch import Tensor

from pointops.arguments import Batch, Offsets
from pointops.nn.inputs import Inputs, Mode, run_module
from pointops.nn.layer import Freezable
from pointops.nn.shared_mlp import SharedMLP, SharedMLPMax
from pointops.nn.training import has_rows
from pointops.reference.clouds import times_own_matrix


class PointNet(Freezable):
    """PointNet's segmentation network: (B, N, in_channels) or (N, in_channels) to `out_channels`.

    A first pooled encoder predicts a matrix for each cloud, and each row x becomes x T. The first
    of `encoder_widths` is each point's feature and the last is pooled; the decoder sees both.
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
        return run_module(self, x, offsets, mask, self._run)

    def _run(self, inputs: Inputs) -> Tensor:
        transform = self._transform(inputs)
        if inputs.mode is Mode.INFERENCE:
            # The transform folds into the first layer, which is cheaper to repeat than to store.
            [(weight, bias)] = self.point_feature.fold()
            first = [(weight @ transform.mT, bias)]
            return self.decoder.run(inputs, self.encoder.run(inputs, before=first), first)
        rows = inputs.rows if inputs.mask is None else inputs.rows.where(inputs.mask[..., None], 0)
        rows = times_own_matrix(Batch(rows, inputs.offsets), transform)
        point_feature = inputs._replace(rows=self.point_feature.run(inputs._replace(rows=rows)))
        return self.decoder.run(point_feature, self.encoder.run(point_feature))

    def _transform(self, inputs: Inputs) -> Tensor:
        pooled = self.transform_encoder.run(inputs)
        # The head has a row for each cloud: too few for the inference kernels or half precision.
        if inputs.mode is Mode.INFERENCE:
            clouds = Inputs(pooled[None], None, None, None, Mode.REFERENCE, torch.float32)
        else:
            clouds = Inputs(
                pooled[None], None, has_rows(inputs)[None], None, inputs.mode, torch.float32
            )
        channels = inputs.rows.shape[2]
        entries = self.transform_head.run(clouds)[0].unflatten(1, (channels, channels))
        return entries + torch.eye(channels, dtype=entries.dtype, device=entries.device)


def _head(widths: Sequence[int], last_activation: str | None) -> SharedMLP:
    """A stack whose last layer has no norm."""
    norm = [True] * (len(widths) - 2) + [False]
    return SharedMLP(widths, norm=norm, last_activation=last_activation)
