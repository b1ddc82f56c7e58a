"""From the chosen device code to PTXPlus. A run imports only the front end that it uses."""

from warploom.isa.binary.choice import DeviceCode
from warploom.isa.program.device_runtime import ptx_for_calls_in
from warploom.isa.program.module import Module


def program_of(code: DeviceCode, isa: str) -> Module:
    origin = code.image.origin
    if isa == "sass":
        from warploom.isa.sass.lifter import lift_module

        return lift_module(code.cubin, origin)
    from warploom.isa.ptx.linker import link_modules

    texts = [image.text() for image in code.ptx_images]
    device_runtime = ptx_for_calls_in("".join(texts))
    return link_modules([*texts, device_runtime] if device_runtime else texts, origin)
