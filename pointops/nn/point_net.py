from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from pointops.arguments import Batch, Offsets, require_tensor
from pointops.clouds import times_own_matrix
from pointops.nn.inputs import Inputs, Mode, run_module
from pointops.nn.layer import Freezable
from pointops.nn.shared_mlp import Folded, SharedMLP, SharedMLPMax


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
        self.transform_head = SharedMLP.head([pooled, *transform_widths, in_channels**2])
        self.point_feature = SharedMLP([in_channels, feature])
        self.encoder = SharedMLPMax(encoder_widths, last_activation=None)
        self.decoder = SharedMLP.head(
            [pooled + feature, *decoder_widths, out_channels], last_activation
        )

    def forward(self, x: Tensor, offsets: Offsets = None, mask: Tensor | None = None) -> Tensor:
        return run_module(self, x, offsets, mask, self._run)

    def streamed(
        self,
        parts: Callable[[], Iterable[tuple[Tensor, Tensor]]],
        gather: Callable[[Tensor], Tensor] = lambda rows: rows,
    ) -> Callable[[Tensor, Tensor], Tensor]:
        """Pools one cloud that comes in parts, and returns the function that finishes a part.

        `parts()` is called twice and yields at least one (N, in_channels) `x` with its mask. If the
        cloud is shared among processes, `gather` returns all their rows for this one's. No gradient
        is kept.
        """
        if any(part.training for part in self.modules()):
            raise ValueError("batch norm cannot train on parts of a cloud; call .eval() first")

        @torch.no_grad()
        def on_part(run: Callable[[Inputs], Tensor], x: Tensor, mask: Tensor) -> Tensor:
            require_tensor(mask, "mask")
            if x.dim() != 2:
                raise ValueError(f"a part must be (N, C) rows, got {tuple(x.shape)}")
            return run_module(self, x, None, mask, run)

        def pool(run: Callable[[Inputs], Tensor]) -> Tensor:
            maxima = [on_part(run, x, mask).where(mask.any(), -torch.inf) for x, mask in parts()]
            if not maxima:
                raise ValueError("parts() must yield the cloud each time that it is called")
            pooled = gather(torch.cat(maxima).amax(0, keepdim=True)).amax(0, keepdim=True)
            return pooled.masked_fill(pooled.isneginf(), 0)

        def encode(inputs: Inputs) -> Tensor:
            features, before = self._point_features(inputs, first)
            return self.encoder.run(features, before=before)

        def decode(inputs: Inputs) -> Tensor:
            features, before = self._point_features(inputs, first)
            return self.decoder.run(features, second, before)

        first = pool(self.transform_encoder.run)
        second = pool(encode)
        return partial(on_part, decode)

    def _run(self, inputs: Inputs) -> Tensor:
        features, before = self._point_features(inputs, self.transform_encoder.run(inputs))
        return self.decoder.run(features, self.encoder.run(features, before=before), before)

    def _point_features(self, inputs: Inputs, pooled: Tensor) -> tuple[Inputs, Folded | None]:
        """The features or, in inference, the layer that makes them: it is cheaper to repeat."""
        transform = self._transform(inputs, pooled)
        if inputs.mode is Mode.INFERENCE:
            [(weight, bias)] = self.point_feature.fold()
            return inputs, [(weight @ transform.mT, bias)]
        rows = inputs.rows if inputs.mask is None else inputs.rows.where(inputs.mask[..., None], 0)
        rows = times_own_matrix(Batch(rows, inputs.offsets), transform)
        features = self.point_feature.run(replace(inputs, rows=rows))
        return replace(inputs, rows=features), None

    def _transform(self, inputs: Inputs, pooled: Tensor) -> Tensor:
        # The head has a row for each cloud: too few for the inference kernels or half precision.
        if inputs.mode is Mode.INFERENCE:
            mode, mask = Mode.REFERENCE, None
        else:
            mode, mask = inputs.mode, inputs.has_rows()[None]
        clouds = Inputs(
            pooled[None], offsets=None, mask=mask, order=None, mode=mode, operands=torch.float32
        )
        channels = inputs.rows.shape[2]
        entries = self.transform_head.run(clouds)[0].unflatten(1, (channels, channels))
        return entries + torch.eye(channels, dtype=entries.dtype, device=entries.device)
