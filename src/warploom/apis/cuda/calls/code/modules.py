"""Loading device code that the program supplies: modules and libraries, which are one thing here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warploom.apis.cuda.arguments import BinaryHandle, IntOut, MaybeWordOut, Pointer, Text, Unsigned, WordOut
from warploom.apis.cuda.binaries import Binary, images_at
from warploom.apis.cuda.calls.code.jit_options import JitArguments, JitOptions
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.process import Context
from warploom.apis.cuda.thread import Thread
from warploom.device.modules.code import Module
from warploom.device.status import DeviceError, Status, require
from warploom.errors import InputError
from warploom.isa.binary.choice import NoImageError, choose_code
from warploom.isa.binary.image import Image, ImageKind
from warploom.isa.binary.modules import read_images
from warploom.memory.layout import is_shared
from warploom.support.inputs import read_bytes

EAGER_LOADING, LAZY_LOADING = 1, 2
LIBRARY_OPTIONS = {0, 1}  # a table for unified functions, and a promise to keep the binary; neither matters here


@api("cuModuleLoadData", "cuModuleLoadFatBinary", asked=JitArguments())
@api("cuModuleLoadDataEx")
def load_module(thread: Thread, result: WordOut, image: Pointer, asked: JitArguments) -> None:
    _load(thread, result, image, JitOptions(thread, asked), thread.context)


@api("cuModuleLoad")
def load_module_file(thread: Thread, result: WordOut, path: Text) -> None:
    _load(thread, result, path, JitOptions(thread, JitArguments()), thread.context)


@dataclass
class LibraryOptions:
    jit_keys: Pointer
    jit_values: Pointer
    jit_count: Unsigned
    keys: Pointer
    values: Pointer
    count: Unsigned

    def read(self, thread: Thread) -> JitOptions:
        require(
            set(thread.read_array(self.keys, self.count, "i")) <= LIBRARY_OPTIONS, "there is no such library option"
        )
        return JitOptions(thread, JitArguments(self.jit_count, self.jit_keys, self.jit_values))


@api("cuLibraryLoadData", "cudaLibraryLoadData")
def load_library(thread: Thread, result: WordOut, image: Pointer, options: LibraryOptions) -> None:
    _load(thread, result, image, options.read(thread))


@api("cuLibraryLoadFromFile", "cudaLibraryLoadFromFile")
def load_library_file(thread: Thread, result: WordOut, path: Text, options: LibraryOptions) -> None:
    _load(thread, result, path, options.read(thread))


@api("cuModuleUnload", capturable=False)
def unload_module(thread: Thread, binary: BinaryHandle) -> None:
    require(binary.context, "the module is a library's", Status.NOT_PERMITTED)
    thread.process.unload(binary)


@api("cuLibraryUnload", "cudaLibraryUnload", capturable=False)
def unload_library(thread: Thread, binary: BinaryHandle) -> None:
    thread.process.unload(binary)


@api("cuLibraryGetModule")
def module_of_library(thread: Thread, result: WordOut, binary: BinaryHandle) -> None:
    result.set_handle(binary)


@api("cuModuleGetLoadingMode")
def loading_mode(thread: Thread, result: IntOut) -> None:
    is_eager = thread.program.environment().get(b"CUDA_MODULE_LOADING") == b"EAGER"
    result.set(EAGER_LOADING if is_eager else LAZY_LOADING)


@api("cuModuleGetFunction", "cuLibraryGetKernel", "cudaLibraryGetKernel")
def find_kernel(thread: Thread, result: WordOut, binary: BinaryHandle, name: Text) -> None:
    _module(thread, binary).kernel(name)
    result.set_handle(binary.symbol(name))


@api("cuModuleGetFunctionCount", "cuLibraryGetKernelCount", "cudaLibraryGetKernelCount")
def count_kernels(thread: Thread, result: IntOut, binary: BinaryHandle) -> None:
    result.set(len(_module(thread, binary).cubin.kernel_names))


@api("cuModuleEnumerateFunctions", "cuLibraryEnumerateKernels", "cudaLibraryEnumerateKernels")
def list_kernels(thread: Thread, result: WordOut, room: Unsigned, binary: BinaryHandle) -> None:
    names = _module(thread, binary).cubin.kernel_names[:room]
    thread.write_array(result.address, [thread.handles.of(binary.symbol(name)) for name in names])


@api("cuModuleGetGlobal_v2", "cuLibraryGetGlobal", "cudaLibraryGetGlobal")
def find_variable(thread: Thread, address: MaybeWordOut, size: MaybeWordOut, binary: BinaryHandle, name: Text) -> None:
    module = _module(thread, binary)
    require(address.address or size.address, "both results' addresses are null")
    require(name not in module.kernel_names, f"{name} is a kernel")
    variable = module.variable(name)
    if is_shared(variable.address):
        thread.process.expose(variable.address)
    address.set(variable.address)
    size.set(variable.size)


@api("cuLibraryGetManaged", "cudaLibraryGetManaged")
def find_managed(thread: Thread, address: MaybeWordOut, size: MaybeWordOut, binary: BinaryHandle, name: Text) -> None:
    is_managed = is_shared(_module(thread, binary).variable(name).address)
    require(is_managed, f"{name} is not a managed variable", Status.NOT_FOUND)
    find_variable(thread, address, size, binary, name)


def read_file(thread: Thread, path: str) -> bytes:
    try:
        return read_bytes(thread.path(path))
    except InputError as error:
        raise DeviceError(Status.FILE_NOT_FOUND, str(error)) from error


def _module(thread: Thread, binary: Binary) -> Module:
    """A library needs no current context."""
    if thread.contexts:
        return thread.context.module(binary)
    context = thread.process.primary_contexts[0]
    context.started = True
    return context.module(binary)


def _load(
    thread: Thread, result: WordOut, source: int | str, options: JitOptions, context: Context | None = None
) -> None:
    """`source` is an address or a path."""
    require(not options.number("GLOBAL_SYMBOL_COUNT"), "only a link can place symbols")
    try:
        with options.refusing_as(Status.INVALID_IMAGE):
            if isinstance(source, str):
                images = read_images(read_file(thread, source), source)
            else:
                images = images_at(thread.program, source, "the module")
            images = [_with_options(image, options) for image in images]
        with options.refusing_as(Status.INVALID_PTX):
            _check_target(thread, images, options)
            module = _module(thread, binary := Binary(lambda: images, context=context))
        if _is_all_ptx(images):
            options.log_resources(module.cubin)
    except DeviceError as error:
        if error.status != Status.FILE_NOT_FOUND:
            thread.process.observer.notice(str(error))
        raise
    finally:
        options.answer()
    result.set_handle(binary)


def _with_options(image: Image, options: JitOptions) -> Image:
    added = options.for_assembler if image.kind is ImageKind.PTX else ""
    return replace(image, assembler_options=f"{image.assembler_options} {added}".strip())


def _is_all_ptx(images: Sequence[Image]) -> bool:
    return all(image.kind is ImageKind.PTX for image in images)


def _check_target(thread: Thread, images: Sequence[Image], options: JitOptions) -> None:
    """The option for a target matters only to PTX, and must name the GPU's own."""
    own, asked = thread.gpu.capability, options.target.capability
    if images and _is_all_ptx(images):
        if not any(image.runs_on(asked) for image in images):
            raise InputError(f"{images[0].origin}: its {images[0]} does not compile for sm_{asked}")
        require(asked == own, f"code for sm_{asked} cannot run on this GPU", Status.INVALID_SOURCE)
    try:
        choose_code(images, own)
    except NoImageError as error:
        raise DeviceError(Status.NO_KERNEL_IMAGE, str(error)) from error
