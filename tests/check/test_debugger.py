import subprocess

import numpy as np
import pytest

from tests.support.kernels import kernel_text
from tests.support.planted_bugs import program
from tests.support.programs import WARPLOOM
from warploom.debug import Debugger
from warploom.device import Device, DeviceError, Settings
from warploom.errors import InputError

SQUARES = kernel_text(
    """mov.u32 r0, %ctaid.x;
    mad.lo.u32 r1, r0, 64, tid;
    mul.lo.u32 r2, r1, r1;
    mov.u32 r3, tile; mad.lo.u32 r3, tid, 4, r3; st.shared.u32 [r3], r2;
    bar.sync 0;
    mad.wide.u32 d0, r1, 4, out;
    st.global.u32 [d0], r2;""",
    ".shared .u32 tile[64];",
)


def line_of(text):
    return next(number for number, line in enumerate(SQUARES.splitlines(), 1) if text in line)


def start(debugger, isa="ptx", address=None):
    device = Device(Settings(debugger=debugger, isa=isa))
    out = device.allocate(4 * 192)
    kernel = device.load(SQUARES.encode()).kernel("k")
    return device, out, lambda: device.launch(kernel, 3, 64, out if address is None else address)


def test_it_stops_for_the_chosen_thread_and_a_step_runs_one_instruction():
    debugger = Debugger()
    point = debugger.break_at(f"k+{line_of('mul.lo')}", block=2, thread=37)
    device, out, launch = start(debugger)
    launch()
    stop = debugger.wait()
    assert (stop.reason, stop.block, stop.thread) == ("breakpoint", (2, 0, 0), (37, 0, 0))
    assert stop.lanes("r1").tolist() == list(range(160, 192))
    with pytest.raises(InputError, match="holds no value"):
        stop.register("r2")
    following = debugger.step()
    assert (following.thread, following.register("r2")) == ((37, 0, 0), 165**2)
    assert following.memory(4 * 5, space="shared")[0] == 133**2  # the first warp waits at the barrier
    assert "32 threads are waiting at barrier 0" in following.whereabouts()
    with pytest.raises(InputError, match="gone on"):
        stop.memory(out)
    assert (debugger.resume(), point.hits) == (None, 1)
    assert np.frombuffer(device.download(out, 4 * 192), np.uint32).tolist() == [each**2 for each in range(192)]


@pytest.mark.parametrize("isa", ["ptx", "sass"])
def test_a_watchpoint_names_the_thread_that_changed_the_word(isa):
    debugger = Debugger()
    _, out, launch = start(debugger, isa)
    debugger.watch(out + 4 * 100)
    launch()
    stop = debugger.wait()
    assert (stop.reason, stop.block, stop.thread) == ("watchpoint", (1, 0, 0), (36, 0, 0))
    assert stop.memory(out + 4 * 100)[0] == 10000
    assert debugger.resume() is None


def test_stepping_follows_a_warp_through_a_barrier_and_counts_no_extra_instruction():
    debugger = Debugger()
    debugger.break_at(f"k+{line_of('bar.sync')}", block=0, thread=0)
    device, _, launch = start(debugger)
    launch()
    assert debugger.wait().instruction.startswith("bar.sync")
    stop = debugger.step()
    assert (stop.thread, stop.memory(4 * 63, space="shared")[0]) == ((0, 0, 0), 63**2)
    debugger.delete()
    assert debugger.resume() is None
    launch()
    assert debugger.wait() is None
    assert device.records[0].warp_instructions == device.records[1].warp_instructions


def test_it_stops_at_a_fault_which_then_reaches_the_program():
    debugger = Debugger()
    device, _, launch = start(debugger, address=0)
    launch()
    stop = debugger.wait()
    assert (stop.reason, stop.of_thread(stop.thread[0] + 3).register("d0")) == ("fault", 4 * stop.thread[0] + 12)
    assert "null pointer" in stop.message and debugger.resume() is None
    with pytest.raises(DeviceError, match="null pointer"):
        device.synchronize()


def debug(*words, commands=""):
    return subprocess.run([*WARPLOOM, "debug", *words], input=commands, capture_output=True, text=True, timeout=300)


def test_the_command_breaks_at_a_source_line_and_survives_bad_commands():
    commands = "\ufeffMEMORY shared+132 1 s32\r\nfrobnicate\nprint R250\nthread 999\nx 0\n"
    commands += "watch param1+0X184\ndelete 1\nthread 1 2 3 4\nbreak\nc # go\n"
    where = ["--break", "correct.cu:11 Block 1 THREAD 33"]
    done = debug(*where, program("correct"), "lanes_with_syncwarp", commands=commands)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.count("cannot make sense") == 3
    for words in (
        "correct.cu:11, block (1,0,0), thread (33,0,0)\n  11  out[G] += tile[T ^ 1];",
        "cannot make sense of 'frobnicate'",
        "uses no register R250",
        "has no thread (999, 0, 0)",
        "null pointer",
        "changed from 0x0 to 0x20",
    ):
        assert words in done.stderr


def test_the_command_stops_at_the_first_fault_and_says_which_breakpoints_found_no_code():
    done = debug("--break", "absent.cu:3", "--ex", "parameters", "--ex", "c", program("memory_bugs"), "null_pointer")
    assert "through a null pointer\n  in null_pointer" in done.stderr and "param2 = 0x0" in done.stderr
    assert "no kernel that ran has code for breakpoint 1 at absent.cu:3" in done.stderr


def test_quitting_fails_the_run():
    done = debug("--ex", "quit", program("correct"), "lanes_with_syncwarp")
    assert done.returncode != 0 and "the debugger ended the kernel" in done.stderr
