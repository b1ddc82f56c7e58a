"""Several devices: which a process sees, and whose memory a kernel reaches."""

import os
from pathlib import Path

import pytest

from tests.support.programs import compile_cuda, simulate
from warploom.apis.cuda.visibility import uuid_text, visible_devices
from warploom.device.settings import Settings

PEERS = Path(__file__).with_name("programs") / "peers.cu"
TWO = "--devices", "2"


@pytest.mark.parametrize("case", ["plain peer", "managed none", "pooled granted", "mapped granted"])
def test_a_kernel_reaches_what_its_device_has_been_given(case):
    run = simulate(compile_cuda(PEERS), *case.split(), options=TWO)
    assert (run.stdout, run.status) == ("0 0 7\n", 0), run.stderr


@pytest.mark.parametrize(
    ("case", "mode"),
    [("plain none", "timing"), *((each, "functional") for each in ("plain former-peer", "pooled peer", "mapped peer"))],
)
def test_a_kernel_faults_on_the_rest_of_another_devices_memory(case, mode):
    run = simulate(compile_cuda(PEERS), *case.split(), mode=mode, options=TWO)
    assert run.stdout == "0 700 0\n"
    assert "no peer access" in run.stderr


def test_a_list_of_visible_devices_orders_them_and_ends_at_a_wrong_entry():
    gpu = Settings().gpu
    assert visible_devices(gpu, 4, None) == [0, 1, 2, 3]
    assert visible_devices(gpu, 4, f"2, 0,{uuid_text(gpu, 3)[:12]},-1,1".encode()) == [2, 0, 3]


def test_only_a_choice_of_devices_made_within_the_run_counts():
    outside = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert simulate(compile_cuda(PEERS), "plain", "peer", options=TWO, env=outside).stdout == "0 0 7\n"
    one = simulate("env", "CUDA_VISIBLE_DEVICES=1", compile_cuda(PEERS), "plain", "none", options=TWO)
    assert one.stdout == "0 0 7\n"  # cudaSetDevice(1) fails, so all the memory is the first device's
