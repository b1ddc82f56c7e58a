"""Tensor maps, which describe a tensor to the copies of a Hopper GPU."""

from warploom.apis.cuda.arguments import Pointer, Unsigned
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.thread import Thread
from warploom.device.images.tensor_maps import TensorDescription, encode_tensor_map, require_rank, with_address
from warploom.device.status import Status, require
from warploom.isa.state.tensor_map import MAP_ALIGNMENT, MAP_BYTES


def _require_map(thread: Thread, tensor_map: int) -> None:
    require(thread.device.gpu.architecture.has_tensor_maps, "this GPU has no tensor copies", Status.NOT_SUPPORTED)
    require(tensor_map and tensor_map % MAP_ALIGNMENT == 0, f"a tensor map lies on a {MAP_ALIGNMENT}-byte boundary")


def _array(thread: Thread, address: int, count: int, code: str) -> tuple[int, ...]:
    require(address or not count, "an array that describes the tensor is null")
    return tuple(thread.read_array(address, count, code))


def _axes(thread: Thread, rank: int, sizes: int, strides: int, steps: int) -> tuple[tuple[int, ...], ...]:
    return _array(thread, sizes, rank, "Q"), _array(thread, strides, rank - 1, "Q"), _array(thread, steps, rank, "I")


@api("cuTensorMapEncodeTiled")
def encode_tiled(
    thread: Thread,
    tensor_map: Pointer,
    data_type: Unsigned,
    rank: Unsigned,
    address: Pointer,
    sizes_at: Pointer,
    strides_at: Pointer,
    box_at: Pointer,
    steps_at: Pointer,
    interleave: Unsigned,
    swizzle: Unsigned,
    promotion: Unsigned,
    fill: Unsigned,
) -> None:
    _require_map(thread, tensor_map)
    require_rank(rank, has_pixels=False)
    sizes, strides, steps = _axes(thread, rank, sizes_at, strides_at, steps_at)
    box = _array(thread, box_at, rank, "I")
    tensor = TensorDescription(data_type, sizes, strides, box, steps, interleave, swizzle, promotion, fill)
    thread.program.write(tensor_map, encode_tensor_map(tensor, address))


@api("cuTensorMapEncodeIm2col")
def encode_im2col(
    thread: Thread,
    tensor_map: Pointer,
    data_type: Unsigned,
    rank: Unsigned,
    address: Pointer,
    sizes_at: Pointer,
    strides_at: Pointer,
    lower_at: Pointer,
    upper_at: Pointer,
    channels: Unsigned,
    pixels: Unsigned,
    steps_at: Pointer,
    interleave: Unsigned,
    swizzle: Unsigned,
    promotion: Unsigned,
    fill: Unsigned,
) -> None:
    _require_map(thread, tensor_map)
    require_rank(rank, has_pixels=True)
    sizes, strides, steps = _axes(thread, rank, sizes_at, strides_at, steps_at)
    lower, upper = (_array(thread, corner, rank - 2, "i") for corner in (lower_at, upper_at))
    options = interleave, swizzle, promotion, fill
    tensor = TensorDescription(data_type, sizes, strides, (channels, pixels), steps, *options, lower, upper)
    thread.program.write(tensor_map, encode_tensor_map(tensor, address))


@api("cuTensorMapReplaceAddress")
def replace_address(thread: Thread, tensor_map: Pointer, address: Pointer) -> None:
    _require_map(thread, tensor_map)
    thread.program.write(tensor_map, with_address(thread.program.read(tensor_map, MAP_BYTES), address))
