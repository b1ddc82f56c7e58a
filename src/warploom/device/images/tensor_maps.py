"""Encodes tensor maps, and refuses those that the H100's driver refuses."""

import ctypes
import struct
from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from warploom.device.status import require
from warploom.isa.state import tensor_map as fields
from warploom.isa.state.tensor_map import ELEMENT_BYTES, MAP_BYTES, MAX_RANK, PIECE_BYTES, ElementType, Field

# By CUtensorMapDataType. The last two are f32 that a load rounds to tf32.
_ELEMENT_TYPES = (
    *list(ElementType)[: ElementType.F32_FTZ],
    *(ElementType.F64, ElementType.BF16, ElementType.F32_FTZ),
    *(ElementType.F32, ElementType.F32_FTZ),
)
_MAX_BOX_BYTES = 228 << 10  # an SM's shared memory


class TensorDescription(NamedTuple):
    """The arguments of cuTensorMapEncodeTiled or, when there are corners, of cuTensorMapEncodeIm2col."""

    data_type: int
    sizes: Sequence[int]
    strides: Sequence[int]  # in bytes, from the second axis
    box: Sequence[int]  # for im2col: channels, pixels
    steps: Sequence[int]
    interleave: int = 0
    swizzle: int = 0
    promotion: int = 0
    fill: int = 0
    lower_corner: Sequence[int] = ()
    upper_corner: Sequence[int] = ()


def _require_within(what: str, values: Iterable[int], lowest: int, highest: int) -> None:
    for value in values:
        require(lowest <= value <= highest, f"a tensor map's {what} is {value}, outside {lowest} to {highest}")


def require_rank(rank: int, has_pixels: bool) -> None:
    _require_within("rank", [rank], 3 if has_pixels else 1, MAX_RANK)


def _require_address(address: int, interleave: int) -> None:
    require(address % _alignment(interleave) == 0, f"a tensor must start on a {_alignment(interleave)}-byte boundary")


def _alignment(interleave: int) -> int:
    return max(PIECE_BYTES, 8 << interleave)


def _check(tensor: TensorDescription) -> None:
    require_rank(len(tensor.sizes), bool(tensor.interleave or tensor.lower_corner))
    _require_within("data type", [tensor.data_type], 0, len(_ELEMENT_TYPES) - 1)
    _require_within("interleave", [tensor.interleave], 0, 2)
    _require_within("swizzle or L2 promotion", [tensor.swizzle, tensor.promotion], 0, 3)
    _require_within("fill for this data type", [tensor.fill], 0, int(tensor.data_type >= ElementType.F16))
    _require_within("size", tensor.sizes, 1, 1 << 32)
    _require_within("stride", tensor.strides, 0, (1 << 40) - 1)
    _require_within("element stride", tensor.steps, 1, 8)
    _require_within("box size", tensor.box[:1] if tensor.lower_corner else tensor.box, 1, 256)
    alignment = _alignment(tensor.interleave)
    require(all(each % alignment == 0 for each in tensor.strides), f"a tensor's strides are multiples of {alignment}")
    inner = tensor.box[0] * ELEMENT_BYTES[_ELEMENT_TYPES[tensor.data_type]]
    require(inner % PIECE_BYTES == 0, f"a box's rows are {inner} bytes long, which is no multiple of {PIECE_BYTES}")
    if tensor.swizzle and not tensor.interleave:
        require(inner <= PIECE_BYTES << tensor.swizzle, f"a box's rows are {inner} bytes long, more than its swizzle")
    if tensor.lower_corner:
        reach = 1 << fields.spatial_bits(len(tensor.sizes)) - 1
        _require_within("pixel count", tensor.box[1:], 1, 1024)
        _require_within("corner", [*tensor.lower_corner, *tensor.upper_corner], -reach, reach - 1)
        spatial = zip(tensor.sizes[not tensor.interleave :], tensor.lower_corner, tensor.upper_corner, strict=False)
        require(
            all(ctypes.c_int32(size + high - low).value > 0 for size, low, high in spatial), "the box has no pixels"
        )


def encode_tensor_map(tensor: TensorDescription, address: int) -> bytes:
    _check(tensor)
    _require_address(address, tensor.interleave)
    element, rank, is_im2col = _ELEMENT_TYPES[tensor.data_type], len(tensor.sizes), bool(tensor.lower_corner)
    counts = tensor.box if is_im2col else [size // step for size, step in zip(tensor.box, tensor.steps, strict=True)]
    box_bytes = prod(counts) * ELEMENT_BYTES[element]
    _require_within("box, in bytes,", [box_bytes], 0, _MAX_BOX_BYTES)
    values: dict[Field, int] = {
        fields.IS_IM2COL: is_im2col,
        fields.LAST_AXIS: rank - 1,
        fields.ELEMENT_TYPE: element,
        fields.INTERLEAVE: tensor.interleave,
        fields.SWIZZLE: tensor.swizzle,
        fields.FILLS_WITH_NAN: tensor.fill,
        fields.ROUNDS_TO_TF32: tensor.data_type >= len(ElementType),
        fields.PROMOTION: tensor.promotion,
        fields.BOX_BYTES: box_bytes,
        fields.PATTERN_BYTES: 128 << tensor.swizzle if tensor.swizzle else PIECE_BYTES,
    }
    pieces = [stride // PIECE_BYTES for stride in tensor.strides]
    for (low, high), value in [(fields.ADDRESS, address), *zip(fields.STRIDES, pieces, strict=False)]:
        values |= {low: value, high: value >> 32}
    box = [fields.BOX[0], fields.PIXELS] if is_im2col else fields.BOX
    for places, numbers in ((fields.SIZES, tensor.sizes), (fields.STEPS, tensor.steps), (box, tensor.box)):
        values |= {place: number - 1 for place, number in zip(places, numbers, strict=False)}
    for upper, corner in enumerate((tensor.lower_corner, tensor.upper_corner) if is_im2col else ()):
        values |= zip(fields.corners(rank, bool(upper)), corner, strict=True)
    words = [0] * (MAP_BYTES // 4)
    for field, value in values.items():
        words[field.word] |= (value & field.mask) << field.shift
    return struct.pack(f"<{len(words)}I", *words)


def with_address(encoded: bytes, address: int) -> bytes:
    (format_word,) = struct.unpack_from("<I", encoded, 4 * fields.INTERLEAVE.word)
    _require_address(address, format_word >> fields.INTERLEAVE.shift & fields.INTERLEAVE.mask)
    return struct.pack("<Q", address) + encoded[8:]
