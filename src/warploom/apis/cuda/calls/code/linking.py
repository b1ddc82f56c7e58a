"""Linking device code at run time."""

from dataclasses import dataclass, field
from typing import Annotated

from warploom.apis.cuda.arguments import Int, MaybeWordOut, Pointer, Size, Text, WordOut, handle
from warploom.apis.cuda.calls.code.jit_options import JitArguments, JitOptions
from warploom.apis.cuda.calls.code.modules import read_file
from warploom.apis.cuda.declarations import api
from warploom.apis.cuda.thread import Thread
from warploom.device.status import Status, require
from warploom.errors import InputError, UnsupportedError
from warploom.isa.binary import assembler, fatbin
from warploom.isa.binary.cubin import Cubin
from warploom.isa.binary.image import MAX_IMAGE_BYTES, Image, ptx_image
from warploom.isa.binary.modules import ELF_MAGIC
from warploom.isa.binary.targets import Target

_SUFFIXES = "cubin", "ptx", "fatbin", "o", "a", "nvvm"  # by CUjitInputType
_HOST_MAGIC = {"o": ELF_MAGIC, "a": b"!<arch>"}
_EMPTY_PTX = b".version 7.0\n.target sm_75\n.address_size 64\n"


@dataclass
class Link:
    options: JitOptions
    target: Target
    inputs: list[tuple[str, bytes]] = field(default_factory=list)
    result: int = 0

    def add(self, kind: int, content: bytes, origin: str, options: JitOptions) -> None:
        require(0 <= kind < len(_SUFFIXES) and content, "there is no such kind of input, or it is empty")
        suffix = _SUFFIXES[kind]
        if suffix == "nvvm":
            raise UnsupportedError(f"cuLinkAddData cannot link {origin}, which is NVVM IR")
        try:
            with options.refusing_as(Status.UNKNOWN if suffix in _HOST_MAGIC else Status.INVALID_IMAGE):
                ptx = _bare_ptx(suffix, content, origin)
            self.inputs.append(("cubin", self._assemble(ptx, options)) if ptx else (suffix, content))
        finally:
            self.options.answer()

    def finish(self) -> bytes:
        if self.options.number("GLOBAL_SYMBOL_COUNT"):
            raise UnsupportedError("cuLinkComplete cannot place symbols at the host's addresses")
        try:
            inputs = self.inputs or [("cubin", self._assemble(ptx_image(_EMPTY_PTX, "the link"), self.options))]
            with self.options.refusing_as(Status.UNKNOWN):
                return assembler.link(inputs, self.target)
        finally:
            self.options.answer()

    def _assemble(self, ptx: Image, options: JitOptions) -> bytes:
        self.target = Target(self.target.capability, self.target.suffix or ptx.target.suffix)
        with options.refusing_as(Status.INVALID_PTX):
            cubin = assembler.assemble(
                ptx.content(), self.target, ptx.origin, f"--compile-only {options.for_assembler}"
            )
        options.log_resources(Cubin(cubin))
        return cubin


LinkHandle = Annotated[Link, handle(Link)]


@api("cuLinkCreate", "cuLinkCreate_v2")
def create(thread: Thread, asked: JitArguments, result: WordOut) -> None:
    thread.device.check()
    options = JitOptions(thread, asked)
    require("FALLBACK_STRATEGY" not in options, "a link has no fallback")
    options.answer()
    result.set_handle(Link(options, options.target))


@api("cuLinkAddData", "cuLinkAddData_v2")
def add_data(
    thread: Thread, link: LinkHandle, kind: Int, data: Pointer, size: Size, name: Pointer, asked: JitArguments
) -> None:
    require(data and size <= MAX_IMAGE_BYTES, "the input is null, or too large")
    options = JitOptions(thread, asked, link.options)
    link.add(kind, thread.program.read(data, size), thread.read_name(name) if name else "the input", options)


@api("cuLinkAddFile", "cuLinkAddFile_v2")
def add_file(thread: Thread, link: LinkHandle, kind: Int, path: Text, asked: JitArguments) -> None:
    link.add(kind, read_file(thread, path), path, JitOptions(thread, asked, link.options))


@api("cuLinkComplete")
def complete(thread: Thread, link: LinkHandle, result: WordOut, size: MaybeWordOut) -> None:
    cubin = link.finish()
    link.result = thread.process.lend(cubin)
    result.set(link.result)
    size.set(len(cubin))


@api("cuLinkDestroy")
def destroy(thread: Thread, link: LinkHandle) -> None:
    if lent := thread.space.find(link.result):
        thread.space.free(lent)
    thread.handles.drop(link)


def _bare_ptx(suffix: str, content: bytes, origin: str) -> Image | None:
    """Checks that an input is of its kind. PTX passes for a fat binary too."""
    if suffix in _HOST_MAGIC:
        if not content.startswith(_HOST_MAGIC[suffix]):
            raise InputError(f"{origin} is not a .{suffix} file")
        return None
    if suffix == "cubin":
        Cubin(content)
        return None
    if suffix == "fatbin" and content.startswith((fatbin.MAGIC, ELF_MAGIC)):
        return None
    return ptx_image(content, origin)
