"""Asks the driver for a tensor map."""

from typing import NamedTuple

import numpy as np

from conformance import driver

MAP_BYTES = 128


class MapRequest(NamedTuple):
    """The arguments of `cuTensorMapEncodeTiled` or, with corners, of `cuTensorMapEncodeIm2col`."""

    data_type: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]  # for im2col: channels, pixels
    steps: tuple[int, ...]
    interleave: int = 0
    swizzle: int = 0
    promotion: int = 0
    fill: int = 0
    lower_corner: tuple[int, ...] = ()
    upper_corner: tuple[int, ...] = ()


def encode(request: MapRequest, address: int) -> bytes:
    def array(values: tuple[int, ...], type: str) -> np.ndarray:
        """The driver may read an entry for every dimension that a tensor can have."""
        return np.array([*values, 0, 0, 0, 0, 0], type)

    storage = np.zeros(2 * MAP_BYTES, "u1")
    aligned = storage[-storage.ctypes.data % MAP_BYTES :][:MAP_BYTES]
    rank, sizes, strides = len(request.sizes), array(request.sizes, "u8"), array(request.strides, "u8")
    head = aligned, request.data_type, rank, address, sizes, strides
    tail = array(request.steps, "u4"), request.interleave, request.swizzle, request.promotion, request.fill
    if request.lower_corner:
        corners = array(request.lower_corner, "i4"), array(request.upper_corner, "i4")
        driver.must("cuTensorMapEncodeIm2col", *head, *corners, *request.box, *tail)
    else:
        driver.must("cuTensorMapEncodeTiled", *head, array(request.box, "u4"), *tail)
    return aligned.tobytes()
