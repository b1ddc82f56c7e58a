"""cuRAND's calls."""

from typing import Annotated, TypeAlias

from warploom.apis.cuda.arguments import Argument, Int, MaybeWordOut, Pointer, Size, handle
from warploom.apis.libraries.formats import F32, F64, Format
from warploom.apis.libraries.random.generators import (
    ALLOCATION_FAILED,
    BEST,
    DEFAULT,
    DYNAMIC,
    LAUNCH_FAILURE,
    LEGACY,
    PHILOX,
    SEEDED,
    XORWOW,
    DeviceGenerator,
    Generator,
    HostGenerator,
    Request,
)
from warploom.apis.libraries.random.host import Distribution
from warploom.apis.libraries.stand_in import Caller, StandIn, refuse_if, refusing_with, unsupported
from warploom.device.status import Status, require

TYPE_ERROR, LENGTH_NOT_MULTIPLE, INITIALIZATION_FAILED = 103, 105, 203
STAND_IN = StandIn(
    version=(10, 4, 0),
    statuses={
        Status.INVALID_HANDLE: 101,
        Status.OUT_OF_MEMORY: ALLOCATION_FAILED,
        Status.NOT_SUPPORTED: TYPE_ERROR,  # cuRAND has no closer word
        Status.INVALID_VALUE: 104,
        Status.UNKNOWN: LAUNCH_FAILURE,
    },
)
api = STAND_IN.api

ALGORITHMS = {100: XORWOW, 101: XORWOW, 161: PHILOX}
OTHER_ALGORITHMS = {121: "MRG32k3a", 141: "MTGP32", 142: "MT19937", **dict.fromkeys(range(200, 205), "Sobol'")}
GeneratorHandle: TypeAlias = Annotated[Generator, handle(Generator)]


@api("curandCreateGenerator", "curandCreateGeneratorHost")
def create(caller: Caller, result: MaybeWordOut, kind: Int) -> None:
    require(result.address, "the result's address is null", Status.INVALID_HANDLE)
    if kind in OTHER_ALGORITHMS:
        raise unsupported(f"the {OTHER_ALGORITHMS[kind]} generator in the shared library (link curand_static instead)")
    refuse_if(kind not in ALGORITHMS, TYPE_ERROR)
    if caller.name.endswith("Host"):
        return result.set_handle(HostGenerator(ALGORITHMS[kind]))
    with refusing_with(INITIALIZATION_FAILED):
        caller.thread.process.initialise()
    result.set_handle(DeviceGenerator(ALGORITHMS[kind]))


@api("curandDestroyGenerator")
def destroy(caller: Caller, generator: GeneratorHandle) -> None:
    generator.destroy(caller.thread)


api("curandGetVersion")(STAND_IN.report_version)
api("curandGetProperty")(STAND_IN.report_version_part)


@api("curandSetStream")
def set_stream(caller: Caller, generator: GeneratorHandle, stream: Pointer) -> None:
    generator.stream = stream


@api("curandSetPseudoRandomGeneratorSeed")
def set_seed(caller: Caller, generator: GeneratorHandle, seed: Size) -> None:
    generator.change("seed", seed)


@api("curandSetGeneratorOffset")
def set_offset(caller: Caller, generator: GeneratorHandle, offset: Size) -> None:
    generator.offset, generator.position, generator.is_seeded = offset, offset, False


@api("curandSetGeneratorOrdering")
def set_ordering(caller: Caller, generator: GeneratorHandle, ordering: Int) -> None:
    on_device = isinstance(generator, DeviceGenerator)
    if (ordering == SEEDED and generator.algorithm is XORWOW) or (ordering == DYNAMIC and on_device):
        raise unsupported("a seeded or dynamic ordering in the shared library (link curand_static instead)")
    require(ordering in (BEST, DEFAULT, LEGACY), "this generator has no such ordering")
    generator.change("ordering", ordering)


@api("curandGenerateSeeds")
def seed_now(caller: Caller, generator: GeneratorHandle) -> None:
    generator.start(caller)


@api("curandGenerateLongLong", "curandSetQuasiRandomGeneratorDimensions")
def for_quasirandom_only(caller: Caller, generator: GeneratorHandle) -> int:
    return TYPE_ERROR


def _declare_generation(name: str, distribution: Distribution, kind: Format) -> None:
    def generate(caller: Caller, generator: Generator, output: int, count: int, mean: float, deviation: float) -> None:
        refuse_if(
            distribution >= Distribution.NORMAL and count % 2 and generator.algorithm is XORWOW, LENGTH_NOT_MULTIPLE
        )
        if count:
            generator.generate(caller, Request(output, count, kind, distribution, mean, deviation))

    word, parameter = Argument("Q"), Argument("d" if kind == F64 else "f")
    STAND_IN.calls[f"curandGenerate{name}"] = generate, [handle(Generator), word, word, parameter, parameter]


_declare_generation("", Distribution.BITS, F32)
for _distribution in Distribution.UNIFORM, Distribution.NORMAL, Distribution.LOG_NORMAL:
    _declare_generation(_name := _distribution.name.title().replace("_", ""), _distribution, F32)
    _declare_generation(f"{_name}Double", _distribution, F64)
