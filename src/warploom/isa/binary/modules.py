"""What cuModuleLoadData accepts: a fat binary, a cubin or PTX."""

from warploom.errors import InputError
from warploom.isa.binary import fatbin
from warploom.isa.binary.cubin import Cubin
from warploom.isa.binary.image import Image, ImageKind, ptx_image
from warploom.isa.binary.targets import Target

ELF_MAGIC = b"\x7fELF"


def read_images(data: bytes | memoryview, origin: str) -> list[Image]:
    if data[:4] == fatbin.MAGIC:
        return fatbin.read_container(data, origin)
    if data[:4] != ELF_MAGIC:
        return [ptx_image(data, origin)]
    try:
        target = Target.parse(Cubin(bytes(data)).arch)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error
    return [Image(ImageKind.CUBIN, target, origin, memoryview(data), len(data))]
