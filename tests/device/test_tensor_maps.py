import pytest

from warploom.device.images.tensor_maps import TensorDescription, encode_tensor_map, with_address
from warploom.device.status import DeviceError

MATRIX = TensorDescription(data_type=6, sizes=(100, 50), strides=(208,), box=(64, 8), steps=(1, 1))


def test_a_refusal_names_its_cause():
    with pytest.raises(DeviceError, match="rows are 128 bytes long, more than its swizzle"):
        encode_tensor_map(MATRIX._replace(swizzle=2), 1024)


def test_replacing_the_address_changes_nothing_else():
    assert with_address(encode_tensor_map(MATRIX, 1024), 1 << 40) == encode_tensor_map(MATRIX, 1 << 40)
    with pytest.raises(DeviceError, match="16-byte boundary"):
        with_address(encode_tensor_map(MATRIX, 1024), 1032)
