"""How an annotated function becomes a C call."""

from dataclasses import dataclass

import pytest

from warploom.apis.cuda.arguments import Int, Pointer, Size
from warploom.apis.cuda.declarations import api, bind


@dataclass
class Span:
    address: Pointer
    length: Int


def sample(thread, first: Span, flags: Int, second: Span, size: Size):
    return first, flags, second, size


def test_a_call_takes_from_c_only_what_is_not_fixed():
    handler, arguments = bind(sample, {"flags": 7, "second.length": 8})
    assert [argument.code for argument in arguments] == ["Q", "i", "Q", "Q"]
    assert handler(None, 1, 2, 3, 4) == (Span(1, 2), 7, Span(3, 8), 4)


def test_a_misspelt_fixed_parameter_is_refused():
    with pytest.raises(AssertionError, match="cudaSample fixes a parameter that it does not have"):
        api("cudaSample", flag=0)(sample)


def test_a_parameter_that_c_cannot_give_is_refused():
    def untyped(thread, size: int): ...

    with pytest.raises(AssertionError, match="give cudaSample's parameters types"):
        api("cudaSample")(untyped)
