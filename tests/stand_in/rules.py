"""What a card refuses although the CPU accepts it, and what makes the host wait for a card."""

import torch
from torch import Tensor

aten = torch.ops.aten
LARGEST_EIGH_BATCH = 32_000  # cuSOLVER's batched solver is reported to fail at about this size

_INDEXING = {aten.index, aten._index_put_impl_}
_FILLS = {aten.fill_, aten.masked_fill_, aten.index_fill_, aten._index_put_impl_}
_CLAMPS = {aten.clamp, aten.clamp_, aten.clamp_min, aten.clamp_max}
PRODUCTS = {aten.mm, aten.addmm, aten.bmm, aten.baddbmm, aten.mv, aten.addmv, aten.dot}
CONVOLUTIONS = {aten.convolution, aten.convolution_backward}
# These lists follow the differences between CPU and CUDA in torch's own table of ops, `op_db`.
_NOT_ON_CUDA = {aten.histogram, aten._histogramdd_bin_edges}
_NOT_FOR_BOOL = {aten.scatter_reduce, aten.scatter_reduce_}
_FLOATS_ONLY = {
    *PRODUCTS,
    *CONVOLUTIONS,
    aten.avg_pool2d,
    aten.max_pool2d_with_indices,
    aten.upsample_bilinear2d,
    aten.upsample_bicubic2d,
    aten._upsample_bilinear2d_aa,
    aten._upsample_bicubic2d_aa,
}
# CUDA's support for these types is patchy and varies by release, so only its core is allowed.
_WIDE_UNSIGNED = {torch.uint16, torch.uint32, torch.uint64}
_FOR_WIDE_UNSIGNED = {aten.copy_, aten.fill_, aten.zero_, aten.cat, aten.eq, aten.ne}
_FOR_WIDE_UNSIGNED |= {aten._local_scalar_dense}
_FRAME_KERNELS = {"survey_frame", "measure_roughness", "find_normals", "weigh_normals"}
_FRAME_KERNELS |= {"gather_cells", "read_rules"}
_NEEDS_VALUES = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


class Arguments(dict):
    """One call's arguments by name."""

    def __init__(self, op, args, kwargs):
        super().__init__(zip((x.name for x in op._schema.arguments), args, strict=False), **kwargs)
        self.op, self.packet = op, op.overloadpacket

    def tensors(self, names=None):
        return tensors_in([self.get(name) for name in (self if names is None else names)])

    def written(self):
        return self.tensors(x.name for x in self.op._schema.arguments if x.is_write)


def tensors_in(values):
    flat = (x for value in values for x in (value if isinstance(value, list | tuple) else [value]))
    return [x for x in flat if isinstance(x, Tensor)]


def check(call):
    _check_devices(call)
    _check_types(call)
    if call.packet is aten._linalg_eigh and call["A"].shape[:-2].numel() > LARGEST_EIGH_BATCH:
        raise RuntimeError("cusolver error: CUSOLVER_STATUS_INVALID_VALUE, for a batch this large")
    if call.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")


def _check_devices(call):
    if call.packet is aten.copy_:
        return
    is_elementwise = torch.Tag.pointwise in call.op.tags and call.packet not in _CLAMPS
    takes_host_scalars = is_elementwise or call.packet in _FILLS or "_foreach_" in call.op.name()
    operands = call.tensors(set(call) - {"indices"} if call.packet in _INDEXING else None)
    strays = [x for x in operands if x.is_cpu and (x.dim() or not takes_host_scalars)]
    if strays or any(x.is_cpu for x in call.written()):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {call.op}")


def _check_types(call):
    types = {x.dtype for x in call.tensors() if x.is_cuda}
    lacking = set() if call.packet in _FOR_WIDE_UNSIGNED else types & _WIDE_UNSIGNED
    if call.packet in _FLOATS_ONLY:
        lacking = {dtype for dtype in types if not dtype.is_floating_point}
    elif call.packet in _NOT_FOR_BOOL:
        lacking |= types & {torch.bool}
    elif call.packet in _NOT_ON_CUDA:
        lacking = types
    if lacking:
        raise NotImplementedError(f"{call.op} on CUDA is not implemented for {lacking.pop()}")


def check_pointers(kernel, arguments):
    """A pointops kernel may be given a camera and settings on the host, and pass them by value."""
    for position, tensor in enumerate(tensors_in(arguments)):
        is_camera = kernel in ("backproject", "rgbd_to_cloud") and position == 1
        is_of_a_frame = kernel in _FRAME_KERNELS and tensor.shape in ((3, 3), (10,))
        if tensor.is_cpu and not (is_camera and len(tensor) == 1) and not is_of_a_frame:
            raise RuntimeError(f"CUDA error: an illegal memory access; {kernel} got host memory")


def waits(call):
    if call.packet is aten.copy_:
        crosses = call["self"].is_cuda != call["src"].is_cuda
        return crosses and call["self"].numel() > 0 and not call.get("non_blocking")
    if call.packet in _INDEXING:
        indices = call.tensors(["indices"])
        fills_a_mask = len(indices) == 1 and "values" in call and call["values"].is_cpu
        return any(x.is_cpu or (x.dtype == torch.bool and not fills_a_mask) for x in indices)
    return bool(_NEEDS_VALUES & {*call.op.tags}) and call.get("output_size") is None
