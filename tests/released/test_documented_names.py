"""Every import, name, command and option that the release's manual shows still exists."""

import inspect
import re
import subprocess
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import warploom
from tests.support.programs import WARPLOOM, compile_cuda

HERE = Path(__file__).parent
IMPORTS = {
    "warploom": "DeviceArray Kernel Program Run RunError Simulator Statistics WarploomError replay run",
    "warploom.debug": "Debugger",
    "warploom.device": "Device Settings",
    "warploom.program.printer": "format_instruction format_module",
    "warploom.ptx.parser": "parse_module parse_modules",
    "warploom.timing.policies": "Cache CacheSet WarpFacts line_at native way_by_age",
}
SIMULATION = """--gpu --set --mode --isa --max-capability --threads --keep --replace --stats --profile --report --trace
    --gpgpusim-stats --check --suppress --suppressions --seed --max-instructions --quiet"""
RUN = f"{SIMULATION} --devices --time --sample --checkpoint --checkpoint-dir"
OPTIONS = {
    "run": RUN,
    "debug": f"{RUN} --break --faults --ex",
    "replay": f"{SIMULATION} --verify",
    "inspect": "--json --images --kernel --unlinked --no-libraries --gpu --isa --max-capability",
    "extract": "-o --arch --unlinked --libraries",
    "convert": "-o --arch --isa --kernel --force",
    "diff": "--threshold",
    "sweep": "",
    "capture": "--checkpoint --checkpoint-dir --cupti",
    "calibrate": "-o --like --record --from --only",
}
POLICY = """
from warploom.timing.policies import WarpFacts, native

@native
def rank(warp: WarpFacts) -> int:
    return (warp.cycle + warp.age + warp.position + warp.block + warp.pc + (1 if warp.next_is_memory else 0)) % 1024
"""


@pytest.fixture(scope="module")
def cubin():
    return str(compile_cuda(HERE / "program.cu", "-cubin", "-arch=sm_90", "-lineinfo"))


def missing(thing, names):
    return [name for name in names.split() if not hasattr(thing, name)]


@pytest.mark.parametrize("module", IMPORTS)
def test_an_import_works(module):
    assert not missing(import_module(module), IMPORTS[module])


@pytest.mark.parametrize("command", OPTIONS)
def test_a_command_has_its_options(command):
    shown = subprocess.run([*WARPLOOM, command, "--help"], capture_output=True, text=True, check=True).stdout
    assert set(OPTIONS[command].split()) <= set(re.findall(r"-[\w-]+", shown))


def test_functions_take_their_keywords():
    keywords = {
        warploom.Simulator: "gpu settings mode isa threads profile",
        warploom.Simulator.load: "path nvcc_flags",
        warploom.Simulator.compile: "text nvcc_flags",
        warploom.Simulator.launch: "kernel grid block shared_bytes cluster cooperative",
        warploom.Simulator.array: "values dtype",
        warploom.Simulator.variable: "program name dtype",
        warploom.run: "program settings input",
        warploom.replay: "checkpoint settings",
    }
    for function, names in keywords.items():
        assert set(names.split()) <= inspect.signature(function).parameters.keys()


def test_a_simulator_launches_on_arrays_under_a_policy_that_reads_every_fact(cubin, tmp_path):
    (tmp_path / "policy.py").write_text(POLICY)
    with warploom.Simulator("h100", {"sm.scheduler": str(tmp_path / "policy.py")}, threads=1) as gpu:
        program, squares = gpu.load(cubin), gpu.array(np.zeros(256), np.int32)
        launch = gpu.launch(kernel := program.kernel("square"), 4, 64, squares)
        assert (program.kernel_names, squares.get()[-1]) == (["square(int*)"], 63 * 63)
        assert launch.cycles == gpu.statistics.kernels[0]["cycles"] and "l2_hit_rate" in launch.metrics
        assert not missing(squares, "get set free address") + missing(kernel, "code") + missing(gpu, "device")
        assert not missing(gpu.statistics, "gpu mode complete processes profiles kernels load text frame")


def test_a_failed_run_is_an_error_that_holds_the_run():
    with pytest.raises(warploom.WarploomError) as raised:
        warploom.run("sh", "-c", "cat; exit 3", input="said")
    assert isinstance(raised.value, warploom.RunError) and isinstance(run := raised.value.run, warploom.Run)
    assert (run.status, run.stdout, run.statistics.kernels) == (3, "said", []) and "no CUDA call" in run.stderr


def test_a_debugger_stops_a_kernel(cubin):
    from warploom.debug import Debugger
    from warploom.device import Device, Settings

    device = Device(Settings(debugger=(debugger := Debugger())))
    data = device.allocate(1024)
    debugger.break_at("program.cu:2", block=3, thread=7)
    debugger.watch(data + 400)
    device.launch(device.load(cubin).kernel("_Z6squarePi"), 4, 64, data)
    assert not missing(debugger, "wait resume step step_line abort")
    stop, places = debugger.wait(), []
    while stop:
        assert not missing(
            stop, "reason source register lanes registers parameters memory address of_thread whereabouts"
        )
        places.append((stop.block, stop.thread))
        stop = debugger.resume()
    device.synchronize()
    assert {((1, 0, 0), (36, 0, 0)), ((3, 0, 0), (7, 0, 0))} <= set(places)


def test_a_checked_device_has_findings(cubin):
    from warploom.device import Device, Settings

    device = Device(Settings(check=True))
    device.launch(device.load(cubin).kernel("_Z6squarePi"), 1, 64, device.allocate(252))
    device.synchronize()
    assert len(device.findings) == 1


def test_ptxplus_is_parsed_and_printed():
    from warploom.program.printer import format_instruction, format_module
    from warploom.ptx.parser import parse_module, parse_modules

    text = (HERE / "program.ptxplus").read_text()
    module = parse_module(text, "program.ptxplus")
    assert "R1, c[0][0x28]" in format_instruction(module.functions["_Z6squarePi"].instructions[0])
    assert "mul.lo.s32 R5, R5, R5;" in format_module(module) and len(parse_modules(text, "program.ptxplus")) == 1
