"""Values of a cloud's voxels, as a continuous function that is quick to read at all its points."""

import torch
import torch.nn.functional as F
from torch import Tensor

import pointops
from pointops import backend
from pointops.models.base.planes import has_position

_KEY_BITS = 21  # of each axis; voxels repeat beyond that
_CORNERS = [(x, y, z) for x in (0, 1) for y in (0, 1) for z in (0, 1)]


class VoxelField:
    """Each corner has the mean of the voxels around it, and a point blends its voxel's corners."""

    def __init__(self, voxels: Tensor, size: float, values: Tensor) -> None:
        """`voxels` are whole numbers. The values are padded to a multiple of four columns."""
        self.size, self.width = size, values.shape[1]
        places = _wrapped(voxels)[:, None].float() + values.new_tensor(_CORNERS).float()
        shared, corners, _ = pointops.voxel_downsample(places.flatten(0, 1), 1)
        corners = corners.view(-1, len(_CORNERS))
        rows = F.pad(values, (0, -self.width % 4))
        sums = rows.new_zeros((len(shared), rows.shape[1]))
        for own in corners.T:  # no corner is the same one of two voxels, so the order is fixed
            sums.index_add_(0, own, rows)
        self._keys, self._corners = _keys_of(voxels), corners.int()
        self._values = sums.div_(corners.flatten().bincount()[:, None])
        self.has_kernels = values.dtype == torch.float32 and not backend.using_reference()
        if self.has_kernels:
            table = self._keys.new_zeros((2 << len(voxels).bit_length(), 2))
            backend.launch("index_voxels", self._keys, table)
            self.for_kernels = [table, self._corners, self._values], size
        else:
            self._keys, order = self._keys.sort(stable=True)
            self._corners = self._corners[order]

    def vectors_at(self, xyz: Tensor) -> Tensor:
        """`at`, for a field of three columns."""
        if not self.has_kernels:
            return self.at(xyz)
        vectors = torch.empty_like(xyz := xyz.contiguous())
        backend.launch("read_vectors", xyz, *self.for_kernels, vectors)
        return vectors

    def at(self, xyz: Tensor) -> Tensor:
        """In plain torch, for a field without kernels. It is zero outside the voxels."""
        places = xyz.double() / self.size
        keys, within = _keys_of(places.floor()), (places - places.floor()).to(self._values.dtype)
        rows = torch.searchsorted(self._keys, keys, right=True) - 1
        is_known = (self._keys[rows] == keys) & has_position(xyz)
        is_far_side = xyz.new_tensor(_CORNERS).bool()
        shares = within[:, None].where(is_far_side, 1 - within[:, None]).prod(2)
        shares = shares.where(is_known[:, None], 0)
        blended = F.embedding_bag(
            self._corners[rows], self._values, per_sample_weights=shares, mode="sum"
        )
        return blended[:, : self.width]


def _wrapped(voxels: Tensor) -> Tensor:
    """With the origin in the middle of the range."""
    half = 1 << _KEY_BITS - 1
    return (voxels.where(voxels.abs() < 2.0**51, 0).long() + half) % (2 * half) - half


def _keys_of(voxels: Tensor) -> Tensor:
    x, y, z = (_wrapped(voxels) % (1 << _KEY_BITS)).unbind(1)
    return ~(x << 2 * _KEY_BITS | y << _KEY_BITS | z)
