"""The calls by which nvcc's start-up code announces a program's kernels and variables."""

from warploom.apis.cuda.arguments import MaybeWordOut, Pointer, SymbolHandle, WordOut
from warploom.apis.cuda.binaries import Binary, Symbol, images_at
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.mappings import file_holding
from warploom.apis.cuda.thread import Thread
from warploom.isa.binary.image import Image
from warploom.support.cache import is_cache_entry


@api("__cudaRegisterFatBinary", deferred=True)
def register_binary(thread: Thread, handle: int, wrapper: Pointer) -> None:
    process = thread.process

    def read() -> list[Image]:
        file = file_holding(process.program.pid, wrapper)
        # What warploom built from a .cu file has only a hash for a name.
        return images_at(process.program, wrapper, file if file and not is_cache_entry(file) else process.name)

    process.binaries[handle] = Binary(read)


@api("__cudaRegisterFatBinaryEnd", deferred=True)
def end_registration(thread: Thread, _: int) -> None:
    """Code is loaded on first use, so there is nothing to finish."""


@api("__cudaUnregisterFatBinary", deferred=True)
def unregister_binary(thread: Thread, _: int, handle: Pointer) -> None:
    thread.process.unload(thread.process.binaries.pop(handle))


@api("__cudaRegisterFunction", "__cudaRegisterVar", deferred=True)
def register_symbol(thread: Thread, _: int, handle: Pointer, stub: Pointer, __: Pointer, name: Pointer) -> None:
    binary = thread.process.binaries[handle]
    symbol = binary.symbols[stub] = Symbol(binary, lambda: thread.read_name(name))
    # A template that several units instantiate has one host stub; the first unit's code serves.
    thread.process.symbols.setdefault(stub, symbol)


@api("__cudaRegisterManagedVar", deferred=True)
def register_managed(thread: Thread, _: int, handle: Pointer, pointer: Pointer, __: Pointer, name: Pointer) -> None:
    binary = thread.process.binaries[handle]
    binary.managed[pointer] = Symbol(binary, lambda: thread.read_name(name))


@api("__cudaInitModule")
def place_managed_variables(thread: Thread, handle: Pointer) -> int:
    """Called before the host first touches a __managed__ variable."""
    binary = thread.process.binaries[handle]
    for pointer, symbol in binary.managed.items():
        address = thread.context.module(binary).variable(symbol.name).address
        thread.write_array(pointer, [thread.process.expose(address)])
    return True


@api("__cudaGetKernel", "cudaGetKernel")
def kernel_handle(thread: Thread, result: MaybeWordOut, symbol: SymbolHandle) -> None:
    result.set_handle(symbol)


@api("cudaGetFuncBySymbol", "cuKernelGetFunction")
def function_handle(thread: Thread, result: WordOut, symbol: SymbolHandle) -> None:
    """A function has its kernel's handle, but needs a context, which the runtime makes current."""
    thread.context.kernel(symbol)
    result.set_handle(symbol)
