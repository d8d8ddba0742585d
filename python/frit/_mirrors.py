"""Describes Python's classes to frit, which makes a mirror of each: a class whose special methods call these."""

import math
import operator
import os
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

from ._proxies import OPERATORS

Method = Callable[..., Any]

TENSOR_LIBRARIES = ("torch", "cupy", "jax")


def _by_name(name: str) -> Method:
    return lambda self, /, *args, **keywords: getattr(self, name)(*args, **keywords)


def _reflected(function: Method) -> Method:
    return lambda self, other: function(other, self)


def _as_array(self: Any) -> Any:
    """The numbers in an object, as an array that frit can hold."""
    import numpy

    if _is_tensor(type(self)):
        from ._tensors import take

        return take(self, True)
    array = numpy.asarray(self)
    if array.dtype.kind == "O":
        array = numpy.array(array.tolist())
        array = array.astype(float) if array.dtype.kind == "O" else array
    if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        raise TypeError(f"frit has no arrays of {array.dtype}")
    return array.astype(array.dtype.newbyteorder("="))


def _binary(name: str) -> Method:
    function: Method = divmod if name == "divmod" else getattr(operator, f"__{name}__")
    return function


_BINARY = [*OPERATORS, "divmod"]
_FORWARD = {name: _binary(name) for name in _BINARY}
_REFLECTED = {name: _reflected(function) for name, function in _FORWARD.items()}

# What a mirror has if its original does. `True` stands for calling the object.
_OPTIONAL: dict[str, Method | bool] = {
    "__call__": True,
    "__len__": len,
    "__iter__": iter,
    "__next__": next,
    "__reversed__": reversed,
    "__bool__": bool,
    "__int__": int,
    "__float__": float,
    "__complex__": complex,
    "__bytes__": bytes,
    "__abs__": abs,
    "__round__": round,
    "__floor__": math.floor,
    "__ceil__": math.ceil,
    "__trunc__": math.trunc,
    "__fspath__": os.fspath,
    **{
        f"__{name}__": getattr(operator, name)
        for name in "getitem setitem delitem contains index neg pos invert".split()
    },
    **{f"__i{name}__": getattr(operator, f"i{name}") for name in _BINARY if name != "divmod"},
    **{name: _by_name(name) for name in ("__enter__", "__exit__", "__get__", "__set__", "__set_name__")},
    **{
        f"_repr_{form}_": _by_name(f"_repr_{form}_")
        for form in "mimebundle png html markdown latex svg jpeg json".split()
    },
}

_ALWAYS: dict[str, Method | bool] = {
    "__new__": True,
    "__getattribute__": getattr,
    "__setattr__": setattr,
    "__delattr__": delattr,
    "__repr__": repr,
    "__str__": str,
    "__format__": format,
    "__dir__": dir,
    "__hash__": hash,
    "__class_repr__": repr,
    "__class_getitem__": operator.getitem,
    **{f"__{name}__": getattr(operator, name) for name in "eq ne lt le gt ge".split()},
}

# What a mirror has if its original's metaclass does.
_OF_METACLASS: dict[str, Method] = {"iter": iter, "len": len, "contains": operator.contains}

# Marks, whose presence is all that counts.
_PRESENT = None


def _is_tensor(cls: type) -> bool:
    numpy = sys.modules.get("numpy")
    is_numpys = numpy is not None and issubclass(cls, numpy.ndarray)
    return not is_numpys and (hasattr(cls, "__dlpack_device__") or hasattr(cls, "__cuda_array_interface__"))


def kind_of(cls: type) -> str:
    """Which of frit's own values an instance may become."""
    if "__frit_carrier__" in vars(cls):
        return "carrier"
    numpy = sys.modules.get("numpy")
    if numpy is not None:
        if cls is numpy.ndarray:
            return "array"
        if cls is numpy.str_:
            return "text"
        if issubclass(cls, numpy.generic):
            return "scalar"
        if issubclass(cls, numpy.dtype):
            return "dtype"
    return "exception" if issubclass(cls, BaseException) else "tensor" if _is_tensor(cls) else "other"


def builtin_path(cls: type) -> str | None:
    """The name under which frit may have a version of the class."""
    is_builtin = cls.__module__ in ("builtins", "numpy", "numpy.exceptions", "numpy.linalg")
    return f"{cls.__module__}.{cls.__name__}" if is_builtin and cls is not type else None


def describe(cls: type) -> tuple[list[str], dict[str, Method | bool | None], list[type], bool]:
    """Its names, its special methods, the ancestors that frit must see, and whether frit's NumPy takes it."""
    own = {name for ancestor in cls.__mro__ for name, member in vars(ancestor).items() if member is not None}
    methods: dict[str, Method | bool | None] = {**_ALWAYS, **{name: _OPTIONAL[name] for name in own & _OPTIONAL.keys()}}
    is_tensor = _is_tensor(cls)
    for name in _BINARY:
        if f"__{name}__" in own or f"__r{name}__" in own:
            methods[f"__{name}__"], methods[f"__r{name}__"] = _FORWARD[name], _REFLECTED[name]
            # An array on the left leaves the operation to Python, which knows whose it is. A tensor joins frit's graph.
            if not is_tensor and cls is not list:
                methods["__array_priority__"] = _PRESENT
    if cls.__hash__ is None:
        methods["__hash__"] = None
    if own & {"__array_ufunc__", "__array_priority__"} and not is_tensor and kind_of(cls) == "other":
        methods["__wraps_arrays__"] = _PRESENT
    is_sequence = {"__len__", "__getitem__"} <= own and not issubclass(cls, Mapping | str | bytes)
    if is_tensor or is_sequence or own & {"__array__", "__array_interface__", "__float__"}:
        methods["__array__"] = _as_array
    methods |= {f"__class_{name}__": hook for name, hook in _OF_METACLASS.items() if hasattr(type(cls), f"__{name}__")}
    ancestors: list[type]
    if issubclass(cls, BaseException):
        ancestors = [ancestor for ancestor in cls.__mro__[1:] if issubclass(ancestor, BaseException)]
    else:
        is_payload = kind_of(cls) == "other" and cls not in (tuple, int, float, str)
        ancestors = [base for base in (tuple, int, float, str) if is_payload and issubclass(cls, base)]
    suits_frit = is_tensor or "__fspath__" in own or cls in (types.FunctionType, types.MethodType)
    return [str(cls.__module__), cls.__qualname__, cls.__name__], methods, ancestors, suits_frit


def has_tensor_library() -> bool:
    return any(name in sys.modules for name in TENSOR_LIBRARIES)
