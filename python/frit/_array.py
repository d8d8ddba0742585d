"""`frit.numpy.ndarray`: the protocols by which other libraries know an array. Its operators are in `src/array.rs`."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy

from . import _native, _proxies, _tensors

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _in_place(name: str) -> Callable[..., Any]:
    return lambda self, other: self._update(name, other)


def _is_known(cls: type) -> bool:
    return cls is numpy.ndarray or issubclass(cls, ndarray)


class ndarray(_native.Array):
    """An array that is computed when it is needed, or one of its scalars."""

    __slots__ = ()
    __module__ = "frit.numpy"
    __array_priority__ = 100

    __dlpack__ = _tensors.export
    __dlpack_device__ = _tensors.device_of
    __cuda_array_interface__ = property(_tensors.interface_of)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
        """A view of the same elements, unless a copy is asked for."""
        return numpy.asarray(
            _native.numpy_view(self.copy() if copy else self), dtype, copy=False if copy is False else None
        )

    def get(self) -> numpy.ndarray:
        """A copy on the host, as NumPy's."""
        return self.__array__(copy=True)

    def to_device(self, device: Any, /, *, stream: Any = None) -> Any:
        """A copy that stays on `"cpu"` or `"cuda:N"`, as does everything computed from it."""
        if stream is not None:
            raise ValueError("frit moves arrays on its own stream")
        return _native.call_method(self, "to_device", device)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, *API_VERSIONS):
            raise ValueError(f"version {api_version!r} of the array API standard is not supported")
        return importlib.import_module("frit.numpy")

    def __array_ufunc__(self, ufunc: numpy.ufunc, method: str, /, *inputs: Any, **keywords: Any) -> Any:
        if not all(_is_known(type(each)) or not hasattr(type(each), "__array_ufunc__") for each in inputs):
            return NotImplemented
        own = _native.builtin(f"{getattr(ufunc, '__module__', 'scipy.special')}.{ufunc.__name__}", None, False)
        if own is None or not (method == "__call__" or hasattr(own, method)):
            return _native.call_builtin("", getattr(ufunc, method), inputs, keywords)
        return (own if method == "__call__" else getattr(own, method))(*inputs, **keywords)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if not all(map(_is_known, types)):
            return NotImplemented
        return _native.call_builtin(f"{function.__module__}.{function.__name__}", function, args, keywords)

    def __divmod__(self, other: Any) -> Any:
        return numpy.divmod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return numpy.divmod(other, self)

    def __round__(self, digits: int | None = None) -> Any:
        return _native.builtin("round", None, False)(self, digits)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.get(), _native.builtin("numpy.isscalar", None, False)(self))


def given_outputs(result: Any, out: Any) -> Any:
    """What a call returns: the very arrays that it was given as `out`, whoever's they are."""
    if not isinstance(out, tuple):
        return result if out is None else out
    if len(out) == 1:
        return given_outputs(result, out[0])
    return tuple(map(given_outputs, result, out))


def _restored(values: numpy.ndarray, is_scalar: bool) -> Any:
    array = _native.builtin("numpy.array", None, False)(values)
    return array[()] if is_scalar else array


for _operator in _proxies.OPERATORS:
    setattr(ndarray, f"__i{_operator}__", _in_place(f"__i{_operator}__"))

# From Python 3.12 on, a library that knows an array by its attributes looks for them in the class.
for _name in "shape dtype ndim size real imag T mT device".split():
    setattr(ndarray, _name, _proxies.own_attribute(_name))

new_array = functools.partial(_native.Array.__new__, ndarray)
