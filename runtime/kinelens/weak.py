"""Keeps a model free of reference cycles, so that its graphs are released as soon as it is dropped."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar
from weakref import WeakMethod

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")


def weakly(method: Callable[_Arguments, _Value]) -> Callable[_Arguments, _Value]:
    """A bound method, for its own object to hold."""
    reference = WeakMethod(method)

    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Value:
        bound = reference()
        assert bound is not None
        return bound(*arguments, **keywords)

    return call
