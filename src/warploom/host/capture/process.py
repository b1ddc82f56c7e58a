"""What is known of one captured process, and what is done around each driver call that it watches."""

import sys
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

from warploom.errors import WarploomError
from warploom.host.capture.driver import HEAP_LIMIT, STACK_LIMIT, Driver, LaunchCall
from warploom.host.capture.steering import steer
from warploom.isa.binary.cubin import Cubin
from warploom.isa.binary.demangle import demangle
from warploom.results.checkpoints.manifest import Manifest, SavedImage, can_hold
from warploom.results.checkpoints.writing import add_outcome, checkpoint_path, writing
from warploom.results.selection import LaunchCounter, Position, Selector, Unmatched, is_chosen

# A hook runs up to its `yield` before the call, and the rest only if the call succeeds.
Steps: TypeAlias = Generator[None]


class Request:
    """Which launches the user wants saved, and what the user has been told so far."""

    def __init__(self, selectors: Sequence[Selector], folder: Path) -> None:
        self.selectors, self.folder = selectors, folder
        self.unmatched = Unmatched(selectors)
        self.failed = False
        self._said: set[str] = set()

    def notice(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            print(f"warploom: {text}", file=sys.stderr, flush=True)

    def fail(self, text: str) -> None:
        self.failed = True
        self.notice(text)


class Call(NamedTuple):
    driver: Driver
    name: str
    suffix: str  # `_ptsz` where the null stream is the thread's own
    given: int  # the address of its arguments
    symbol: int  # for a launch, that of the kernel's name
    loaded: list[int]  # the modules that the driver has loaded since the call began

    def words(self, count: int) -> tuple[int, ...]:
        return self.driver.thread.unpack(f"{count}Q", self.given)


class Process:
    def __init__(self, request: Request, number: int) -> None:
        self.cubins: dict[int, Cubin] = {}  # by CUPTI's number for each module
        self._request, self._number = request, number
        self._allocations: dict[int, int] = {}
        self._numbers: dict[int, int] = {}  # of modules, by the handle of the module or of one of its kernels
        self._launches = LaunchCounter()
        self._saving = threading.Lock()  # other threads' launches wait for it

    def hooks(self) -> dict[str, Callable[[Call], Steps]]:
        allocations = "cuMemAlloc_v2", "cuMemAllocManaged", "cuMemAllocAsync", "cuMemAllocFromPoolAsync"
        loads = "cuModuleLoad", "cuModuleLoadData", "cuModuleLoadDataEx", "cuModuleLoadFatBinary"
        return {
            **dict.fromkeys(
                (*allocations, "cuMemAllocPitch_v2", "cuMemAllocHost_v2", "cuMemHostAlloc"), self._allocate
            ),
            **dict.fromkeys(("cuModuleGetGlobal_v2", "cuLibraryGetGlobal"), self._find_variable),
            **dict.fromkeys(("cuMemFree_v2", "cuMemFreeAsync", "cuMemFreeHost", "cuMemHostUnregister"), self._free),
            **dict.fromkeys(("cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel"), self._launch),
            **dict.fromkeys(loads, self._load),
            "cuMemAddressReserve": self._reserve,
            **dict.fromkeys(("cuMemMap", "cuMemHostRegister_v2"), self._map),
            "cuGraphLaunch": self._launch_graph,
        }

    def _allocate(self, call: Call) -> Steps:
        thread = call.driver.thread
        steer(thread)
        yield
        result, size = call.words(2)
        if call.name == "cuMemAllocPitch_v2":
            size = thread.word(size) * call.words(4)[3]
        if address := thread.word(result):
            self._note(address, size)

    def _find_variable(self, call: Call) -> Steps:
        yield
        if all(results := call.words(2)):
            self._note(*map(call.driver.thread.word, results))

    def _reserve(self, call: Call) -> Steps:
        steer(call.driver.thread)
        yield

    def _map(self, call: Call) -> Steps:
        yield
        self._note(*call.words(2))

    def _free(self, call: Call) -> Steps:
        self._allocations.pop(call.words(1)[0], None)
        yield

    def _note(self, address: int, size: int) -> None:
        """Whatever it overlaps has gone unseen, as with its context."""
        for other, length in list(self._allocations.items()):
            if other < address + size and address < other + length:
                self._allocations.pop(other, None)
        self._allocations[address] = size

    def _load(self, call: Call) -> Steps:
        yield
        if call.loaded:
            self._numbers[call.driver.thread.word(call.words(1)[0])] = call.loaded[-1]

    def _launch_graph(self, call: Call) -> Steps:
        self._request.notice("kernels that run in a graph are neither counted nor captured")
        yield

    def _launch(self, call: Call) -> Steps:
        driver = call.driver
        launch = driver.launch_call(call.name, call.given)
        if not call.symbol or driver.is_building_graph(launch.stream, call.suffix):
            yield
            return
        with self._saving:
            position = self._launches.next(driver.thread.text(call.symbol))
            self._request.unmatched.add(position)
            if is_chosen(self._request.selectors, position):
                yield from self._save(call, launch, position)
                return
        yield
        self._note_module(call, launch)

    def _note_module(self, call: Call, launch: LaunchCall) -> None:
        """A module that is loaded lazily arrives during the first launch from it."""
        if call.loaded:
            self._numbers[launch.function] = call.loaded[-1]

    def _save(self, call: Call, launch: LaunchCall, position: Position) -> Steps:
        driver, name = call.driver, position.kernel
        path = checkpoint_path(self._request.folder, self._number, position)
        with writing(path) as writer:
            with driver.reading_memory() as read:
                variables = self._variables(driver, launch, name)
                memory = writer.add_memory(read, self._live_allocations(driver))
            yield
            self._note_module(call, launch)
            cubin = self._cubin(driver, launch, name)
            manifest = Manifest(
                origin=f"a real {driver.device_name()}",
                kernel=name,
                grid=launch.grid,
                block=launch.block,
                cluster=launch.cluster,
                cooperative=launch.cooperative,
                shared_bytes=launch.shared_bytes,
                parameters=writer.add(driver.parameters(launch, cubin.parameters(name))),
                code=[SavedImage(writer.add(cubin.content))],
                memory=memory,
                variables=variables,
                stack_bytes=driver.ask("cuCtxGetLimit", STACK_LIMIT),
                heap_bytes=driver.ask("cuCtxGetLimit", HEAP_LIMIT),
            )
            writer.describe(manifest)
        self._request.notice(f"saved {path}")
        with driver.reading_memory() as read:
            add_outcome(path, manifest, read)

    def _variables(self, driver: Driver, launch: LaunchCall, name: str) -> dict[str, int]:
        """Those of a module that is not loaded yet still have their initial values, and nothing points to them."""
        found: dict[str, int] = {}
        names = {each for cubin in self._holders(name).values() for each in cubin.variable_names}
        module = names and driver.module_of(launch.function)
        for variable in sorted(names):
            if module and (place := driver.variable(module, variable)):
                self._note(*place)
                found[variable] = place[0]
        return found

    def _live_allocations(self, driver: Driver) -> list[tuple[int, int]]:
        live = [(address, size) for address, size in list(self._allocations.items()) if driver.can_read(address)]
        for address, size in live:
            if not can_hold(address, size):
                self._request.notice(f"{size:,} bytes at {address:#x} are left out: a replay that uses them will fault")
        return [each for each in live if can_hold(*each)]

    def _holders(self, name: str) -> dict[int, Cubin]:
        return {number: cubin for number, cubin in list(self.cubins.items()) if name in cubin.kernel_names}

    def _cubin(self, driver: Driver, launch: LaunchCall, name: str) -> Cubin:
        holders = self._holders(name)
        if len(holders) > 1:
            with suppress(KeyError):
                return holders[self._numbers.get(launch.function) or self._numbers[driver.module_of(launch.function)]]
        forms = {bytes(cubin.sections[f".text.{name}"].content): cubin for cubin in holders.values()}
        if len(forms) != 1:
            raise WarploomError(f"{len(forms)} of the loaded modules hold a kernel {demangle(name)}")
        return forms.popitem()[1]
