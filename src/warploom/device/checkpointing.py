"""Saves a launch with all that it could read, and sets a fresh device up to run it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from warploom.binary.modules import read_images
from warploom.checkpoints.manifest import Code, Heap, Manifest
from warploom.checkpoints.reading import Checkpoint
from warploom.checkpoints.writing import add_outcome, writing
from warploom.device.allocations import AddressSpace
from warploom.device.launches import KernelLaunch
from warploom.device.settings import Observer
from warploom.device.virtual import ARENA_SHARE_BYTES
from warploom.engine.services import DeviceServices
from warploom.errors import InputError, UnsupportedError
from warploom.memory.arena import Allocation
from warploom.memory.layout import ARENA_BASE, Zone

if TYPE_CHECKING:
    from warploom.device.device import Device


class Difference(NamedTuple):
    bytes: int
    first: int  # its address


@contextmanager
def saving(
    path: Path, work: KernelLaunch, space: AddressSpace, services: DeviceServices, observer: Observer
) -> Iterator[None]:
    """The launch runs in the body."""
    kernel, memory, settings = work.kernel, space.memory, work.kernel.module.settings
    stored = kernel.link()[0].storage.scope.variables
    mappings = [Allocation(each.address, each.size) for each in list(space.mappings.values())]
    if any(each.address < ARENA_BASE for each in mappings):
        raise UnsupportedError(f"a checkpoint holds only the first {ARENA_SHARE_BYTES >> 30} GiB of reserved addresses")
    allocations = {
        each
        for each in (*memory.allocations(), *mappings)
        if memory.extent(each.address)[1]
        and (Zone.of(each.address) is not Zone.INTERNAL or each.address == services.heap_address)
    }

    def read(address: int, size: int) -> memoryview:
        return memory.pages.bytes[address - ARENA_BASE :][:size]  # safe even if another stream frees it meanwhile

    with writing(path) as writer:
        manifest = Manifest(
            origin=f"a simulated {settings.gpu.name}",
            kernel=kernel.name,
            grid=work.grid,
            block=work.block,
            cluster=work.cluster,
            cooperative=work.cooperative,
            shared_bytes=work.shared_bytes,
            parameters=writer.add(work.parameters),
            code=[
                Code(writer.add(image.content()), image.assembler_options, image.relocatable, image.unit)
                for image in kernel.module.images
            ],
            memory=writer.add_memory(read, allocations),
            variables={name: stored[name].generic for name in kernel.module.variable_names if name in stored},
            stack_bytes=services.stack_bytes,
            heap_bytes=services.heap_bytes,
            heap=Heap(services.heap_address, list(services.heap_blocks.items())) if services.heap_in_use else None,
            isa=settings.isa,
        )
        writer.describe(manifest)
    observer.notice(f"saved {path}")
    yield
    add_outcome(path, manifest, read)


def restore(checkpoint: Checkpoint, device: "Device") -> KernelLaunch:
    """Everything gets the address that it had, so pointers stay true wherever they are stored."""
    manifest, memory, services = checkpoint.manifest, device.space.memory, device.scheduler.services
    allocations = [Allocation(region.address, region.content.size) for region in manifest.memory]
    device.space.check_room(device.ordinal, sum(size for start, size in allocations if Zone.of(start) is Zone.DEVICE))
    memory.allocate_at(allocations)
    memory.variable_homes = manifest.variables
    services.stack_bytes, services.heap_bytes = manifest.stack_bytes, manifest.heap_bytes
    if manifest.heap:
        services.restore_heap(manifest.heap.address, dict(manifest.heap.blocks))

    images = [
        replace(image, assembler_options=code.assembler_options, relocatable=code.relocatable, unit=code.unit)
        for code in manifest.code
        for image in read_images(checkpoint.read(code.content), str(checkpoint.path))
    ]
    kernel = device.load_images(images).kernel(manifest.kernel)
    stored = kernel.link()[0].storage.scope.variables  # this writes initial values, which the saved ones then replace
    for region in manifest.memory:
        for offset, piece in checkpoint.pieces(region.content):
            memory.view(region.address + offset, len(piece))[:] = piece
    for name, address in manifest.variables.items():
        if (variable := stored.get(name)) and variable.generic != address:  # a constant, in a new bank
            memory.view(variable.generic, variable.size)[:] = memory.view(address, variable.size)

    # The program had opted in to whatever the launch needs.
    kernel.max_dynamic_shared_bytes, kernel.allows_large_clusters = manifest.shared_bytes, True
    parameters = checkpoint.read(manifest.parameters)
    shape = manifest.grid, manifest.block, parameters, manifest.shared_bytes, manifest.cluster, manifest.cooperative
    work = KernelLaunch(kernel, *shape)
    if len(parameters) != kernel.parameter_bytes:
        raise InputError(f"{checkpoint.path} is damaged: its parameters do not fit its kernel")
    if not kernel.blocks_per_sm(int(np.prod(work.block)), work.shared_bytes):
        raise InputError(f"a block of this launch needs more shared memory than an SM of {device.gpu.name} has")
    return work


def difference(checkpoint: Checkpoint, device: "Device") -> Difference:
    """Between the device's memory and what the recorded launch left."""
    count = first = 0
    for region in checkpoint.outcome.memory if checkpoint.outcome else ():
        for offset, piece in checkpoint.pieces(region.content):
            ours = device.space.memory.view(region.address + offset, len(piece))
            differs = np.frombuffer(ours, np.uint8) != np.frombuffer(piece, np.uint8)
            if found := int(np.count_nonzero(differs)):
                count, first = count + found, first or region.address + offset + int(differs.argmax())
    return Difference(count, first)
