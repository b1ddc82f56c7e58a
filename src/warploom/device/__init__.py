"""A simulated GPU as a plain Python object. The CUDA runtime and driver calls are thin layers over it.

`streams` take `work` from the program, and `schedule` runs it. `memory`, `pools`, `images` and `modules` hold what it
works on, and `long_runs` chooses which launches to time or save. A `System` is all the devices of one process.
"""

from warploom.device.device import Device
from warploom.device.schedule.clock import HostThread
from warploom.device.settings import Settings
from warploom.device.status import DeviceError, Status
from warploom.device.system import System
from warploom.device.tasks import Uses

__all__ = ["Device", "DeviceError", "HostThread", "Settings", "Status", "System", "Uses"]
