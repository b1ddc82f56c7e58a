"""Saves a launch with all that it could read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from warploom.device.memory.allocations import AddressSpace
from warploom.device.memory.virtual import ARENA_SHARE_BYTES
from warploom.device.settings import Observer
from warploom.device.work.launches import KernelLaunch
from warploom.engine.services import DeviceServices
from warploom.errors import UnsupportedError
from warploom.memory.arena import Allocation
from warploom.memory.layout import ARENA_BASE, SPARE_BASE, Zone
from warploom.results.checkpoints.manifest import Heap, Manifest, SavedImage
from warploom.results.checkpoints.writing import add_outcome, writing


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
        return memory.pages.bytes[address - SPARE_BASE :][:size]  # safe even if another stream frees it meanwhile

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
                SavedImage(writer.add(image.content()), image.assembler_options, image.relocatable, image.unit)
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
