import pytest

from warploom.device import Device, DeviceError, Settings
from warploom.device.memory.allocations import Kind
from warploom.device.work.executables import Executable
from warploom.device.work.graphs import Graph
from warploom.device.work.transfers import Extent, Fill, Region


def fill_of(address):
    (graph := Graph()).add(Fill(Region(address), b"\0", Extent(4)), {})
    return graph


def test_a_fill_can_move_to_a_variable_but_not_to_another_devices_memory():
    space = Device(Settings(mode="functional", devices=2)).space
    first, second = (space.allocate(4, Kind.DEVICE, device, owner=None).address for device in range(2))
    variable = space.memory.allocate(4)  # as a module does, so the address space does not know its device
    executable = Executable(fill_of(second), 0, space)
    with pytest.raises(DeviceError, match="cannot change a device"):
        executable.update(fill_of(first))
    executable.update(fill_of(variable))
    assert executable.nodes[0].work.target.address == variable
