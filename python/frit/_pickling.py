"""Pickles frit's objects as CPython would pickle the same, so that either can load what the other wrote."""

import collections
import copyreg
import functools
from collections.abc import Callable
from typing import Any

from . import _native


def handle_of(proxy: Any) -> Any:
    """frit's value: a proxy itself, or the one in a carrier."""
    return proxy if isinstance(proxy, _native.Object) else vars(proxy)["__frit_value__"]


def _state(self: Any) -> Any:
    attributes, slots = _native.fields(handle_of(self))
    return (attributes or None, slots) if slots else attributes or None


def _set_state(self: Any, state: Any) -> None:
    set_field = _native.builtin("_set_field", None, True)
    for fields in state if isinstance(state, tuple) else [state]:
        for name, value in (fields or {}).items():
            set_field(self, name, value)


def _new_arguments(self: Any) -> tuple[Any, ...]:
    if isinstance(self, tuple) and hasattr(type(self), "_fields"):
        return tuple(self)
    bases: list[Any] = [base for base in (tuple, int, float, str) if isinstance(self, base)]
    return bases[0].__getnewargs__(self) if bases else ()


def _reduce(self: Any) -> tuple[Any, ...]:
    items = list.__iter__(self) if isinstance(self, list) else None
    pairs = iter(self.items()) if isinstance(self, dict) else None
    new = copyreg.__newobj__  # type: ignore[attr-defined]
    return new, (type(self), *self.__getnewargs__()), self.__getstate__(), items, pairs


def _reduce_member(self: Any) -> tuple[Any, ...]:
    return type(self), (self._value_,)


# For frit's versions of Python's own classes, which load as Python's.
_STANDARD: dict[tuple[str, str], Callable[[Any], tuple[Any, ...]]] = {
    ("collections", "deque"): lambda self: (collections.deque, (list(self), self.maxlen)),
    ("collections", "ChainMap"): lambda self: (collections.ChainMap, tuple(self.maps)),
    ("functools", "partial"): lambda self: (
        functools.partial,
        (self.func,),
        (self.func, self.args, self.keywords, None),
    ),
}


def members_for(module: str, name: str) -> dict[str, Any]:
    """The defaults, which a class's own members replace."""

    def reduce(self: Any) -> tuple[Any, ...]:
        return _reduce_member(self) if is_enum(type(self)) else _reduce(self)

    is_enum: Callable[[type], bool] = functools.cache(lambda cls: hasattr(cls, "_member_map_"))
    return {
        "__reduce_ex__": lambda self, protocol: self.__reduce__(),
        "__reduce__": _STANDARD.get((module, name), reduce),
        "__getstate__": _state,
        "__setstate__": _set_state,
        "__getnewargs__": _new_arguments,
    }


def reduce_exception(self: BaseException) -> tuple[Any, ...]:
    own = vars(self).get("__frit_exception__")
    fields = vars(self) if own is None else _native.fields(own)[0]
    return type(self), self.args, {name: value for name, value in fields.items() if not name.startswith("__")}


def reduce_generator(self: Any) -> tuple[Any, ...]:
    """Its stream is frit's, so only frit can load it."""
    return _generator_at, (type(self).__name__, _source_of(self).state)


def _source_of(generator: Any) -> Any:
    return handle_of(generator)._source


def _generator_at(name: str, state: Any) -> Any:
    generator = _native.builtin(f"numpy.random.{name}", None, False)(0)
    _source_of(generator).state = state
    return generator
