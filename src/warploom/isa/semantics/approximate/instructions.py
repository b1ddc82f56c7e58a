"""The approximate instructions. Without .ftz, each is the sequence that ptxas wraps around the unit."""

from collections.abc import Callable

from warploom.isa.definitions import instruction
from warploom.isa.lanes.functions import intrinsic
from warploom.isa.lanes.types import BF16, F32, F64, U32, Type
from warploom.isa.lanes.values import Lanes, constant, join, split, where
from warploom.isa.semantics.approximate import unit
from warploom.isa.semantics.arithmetic.floating import evaluate
from warploom.isa.semantics.arithmetic.formats import encoding, with_hardware_nan
from warploom.isa.semantics.arithmetic.narrowing import narrowed

SMALLEST_NORMAL = 2.0**-126
TURNS_PER_RADIAN = 0.15915493667125702  # 1 / 2pi, rounded toward zero


def _apply(function: Callable[[Lanes], Lanes], a: Lanes) -> Lanes:
    return function(a.unsigned).as_type(F32)


def _factor(condition: Lanes, factor: float) -> Lanes:
    return where(condition, constant(factor, F32), 1)


def _with_subnormals(function: Callable[[Lanes], Lanes], a: Lanes, ftz: bool, undo: Callable[[Lanes], Lanes]) -> Lanes:
    """Scales a subnormal up by 2^24, and has `undo` correct its result."""
    if ftz:
        return _apply(function, a)
    tiny = abs(a) < SMALLEST_NORMAL
    result = _apply(function, a * _factor(tiny, 2.0**24))
    return where(tiny, undo(result), result)


def _reciprocal_scale(b: Lanes, up: bool = True, down: bool = True) -> Lanes:
    """A factor that keeps both a number and its reciprocal from being flushed."""
    return _factor((abs(b) < SMALLEST_NORMAL) & up, 2.0**24) * _factor((abs(b) > 1 / SMALLEST_NORMAL) & down, 0.25)


@instruction("rcp.approx.factors.type x, y <- a", type="f32")
def reciprocal_factors(a: Lanes) -> tuple[Lanes, Lanes]:
    """The `.factors` forms stop before the last multiplication, so that a sum can be fused with it."""
    scale = _reciprocal_scale(a)
    return _apply(unit.reciprocal, a * scale), scale


@instruction("rcp.approx.ftz?.type d <- a", type="f32", any_nan=True)
def reciprocal(a: Lanes, ftz: bool) -> Lanes:
    if ftz:
        return _apply(unit.reciprocal, a)
    estimate, scale = reciprocal_factors(a)
    return estimate * scale


@instruction("div.method.ftz?.factors.type x, y <- a, b", method="approx full", type="f32")
def quotient_factors(a: Lanes, b: Lanes, method: str, ftz: bool) -> tuple[Lanes, Lanes]:
    scale = _reciprocal_scale(b, up=not ftz, down=method == "full")
    return evaluate("fmul", [a, scale], None, ftz), _apply(unit.reciprocal, b * scale)


@instruction("div.method.ftz?.type d <- a, b", method="approx full", type="f32")
def divide(a: Lanes, b: Lanes, method: str, ftz: bool) -> Lanes:
    return evaluate("fmul", list(quotient_factors(a, b, method, ftz)), None, ftz)


@instruction("rsqrt.approx.ftz?.type d <- a", type="f32", any_nan=True)
def reciprocal_root(a: Lanes, ftz: bool) -> Lanes:
    return _with_subnormals(unit.reciprocal_root, a, ftz, lambda result: result * 2.0**12)


@instruction("sqrt.approx.ftz?.type d <- a", type="f32", any_nan=True)
def square_root(a: Lanes, ftz: bool) -> Lanes:
    return _with_subnormals(unit.square_root, a, ftz, lambda result: result * 2.0**-12)


@instruction("lg2.approx.ftz?.type d <- a", type="f32", any_nan=True)
def logarithm(a: Lanes, ftz: bool) -> Lanes:
    return _with_subnormals(unit.logarithm, a, ftz, lambda result: result - 24)


@instruction("ex2.approx.ftz?.type d <- a", type="f32", any_nan=True)
def power_of_two(a: Lanes, ftz: bool) -> Lanes:
    if ftz:
        return _apply(unit.power_of_two, a)
    tiny = a < -126
    result = _apply(unit.power_of_two, a * _factor(tiny, 0.5))
    return result * where(tiny, result, 1)


def _in_turns(a: Lanes, turns: bool) -> Lanes:
    return a if turns else unit.truncated(a.to(F64) * TURNS_PER_RADIAN).as_type(F32)


@instruction("sin.approx.turns?.ftz?.type d <- a", type="f32", any_nan=True)
def sine(a: Lanes, turns: bool) -> Lanes:
    """Machine code measures the angle in `turns`."""
    return _apply(unit.sine_of_turns, _in_turns(a, turns))


@instruction("cos.approx.turns?.ftz?.type d <- a", type="f32", any_nan=True)
def cosine(a: Lanes, turns: bool) -> Lanes:
    return _apply(unit.cosine_of_turns, _in_turns(a, turns))


def _in_any_format(function: Callable[[Lanes], Lanes], a: Lanes, type: Type) -> Lanes:
    """The unit works in f32, and cuts a narrower result short. One that is too large still becomes infinite."""
    result = _apply(function, a.to(F32))
    if type == F32:
        return result
    if type != BF16:
        result = where(result >= 2.0 ** (encoding(type).bias + 1), float("inf"), result)
    return narrowed(result, type, "rz")


@instruction("ex2.approx.type d <- a", type="f16 f16x2", each_element=True)
@instruction("ex2.approx.ftz.type d <- a", type="bf16 bf16x2", each_element=True)
def half_power_of_two(a: Lanes, type: Type) -> Lanes:
    return _in_any_format(unit.power_of_two, a, type)


@instruction("tanh.approx.type d <- a", type="f16 f16x2 bf16 bf16x2 f32", each_element=True)
def hyperbolic_tangent(a: Lanes, type: Type) -> Lanes:
    return _in_any_format(unit.hyperbolic_tangent, a, type)


@instruction("rcp.approx.high.type d <- a", type="b32")
def reciprocal_of_high_word(a: Lanes) -> Lanes:
    return unit.reciprocal(a, unit.DOUBLE_HIGH)


@instruction("rsqrt.approx.high.type d <- a", type="b32")
def reciprocal_root_of_high_word(a: Lanes) -> Lanes:
    return unit.reciprocal_root(a, unit.DOUBLE_HIGH)


def _on_high_word(function: Callable[[Lanes], Lanes], a: Lanes) -> Lanes:
    return join([constant(0, U32), function(split(a, U32)[1])], F64)


@instruction("rcp.approx.ftz.type d <- a", type="f64")
def double_reciprocal(a: Lanes) -> Lanes:
    return _on_high_word(reciprocal_of_high_word, a)


@instruction("rsqrt.approx.ftz?.type d <- a", type="f64")
def double_reciprocal_root(a: Lanes, ftz: bool) -> Lanes:
    """Without .ftz, one second-order Newton step refines the unit's estimate."""
    if ftz:
        return _on_high_word(reciprocal_root_of_high_word, a)
    tiny = abs(a) < 2.0**-1022
    x = where(tiny, a * 2.0**54, a)
    estimate = _on_high_word(reciprocal_root_of_high_word, x)
    error = intrinsic("fma", x, -(estimate * estimate), 1)
    refined = intrinsic("fma", intrinsic("fma", error, 0.375, 0.5), estimate * error, estimate)
    refined = where(tiny, refined * 2.0**27, refined)
    return with_hardware_nan(where((a == 0) | (a == float("inf")), estimate, refined), a)
