import ctypes

from warploom.isa.lanes.control import give
from warploom.isa.lanes.function import emit_function
from warploom.isa.lanes.memory import constant_bytes, load
from warploom.isa.lanes.types import U8, U64
from warploom.isa.lanes.values import Lanes
from warploom.native.records import Array, u8


def test_code_reaches_its_data_whatever_is_mapped_between_loads():
    mappings = []
    for number in range(1, 13):
        table = bytes([0, number]) * 3000 * number

        def emit(words, table=table):
            give(load(constant_bytes(table) + Lanes(words[0], U64), U8))

        address = emit_function("test", f"table {number}", 1, emit).address
        assert ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)(1) == number
        mappings.append(Array.new(u8, 3 << 30))
