"""What the array API standard asks for beyond frit's NumPy: devices, and a few keywords."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy

from .. import _native, _tensors
from .._array import ndarray


def _own(name: str) -> Any:
    return _native.builtin(f"numpy.{name}", None, False)


_asarray, _zeros, _flip, _reshape, _sort, _argsort = map(_own, "asarray zeros flip reshape sort argsort".split())


def _placed(array: Any, device: Any) -> Any:
    # An array that is tied to a device stays there, so one that is there already is left free.
    return (
        array if device is None or not isinstance(array, ndarray) or array.device == device else array.to_device(device)
    )


def with_device(name: str) -> Callable[..., Any]:
    """frit's function for a new array, with the keyword `device`."""
    own = _own(name)

    @functools.wraps(own, ("__name__",), ())
    def make(*args: Any, device: Any = None, **keywords: Any) -> Any:
        return _placed(own(*args, **keywords), device)

    device = inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None)
    make.__signature__ = inspect.Signature([*inspect.signature(own).parameters.values(), device])  # type: ignore[attr-defined]
    return make


def asarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None) -> Any:
    """An array of frit's. One of NumPy's is copied, as CuPy would, unless `copy` is `False`."""
    if isinstance(a, numpy.ndarray) and a.dtype.kind in "biufc":
        a, copy = (from_dlpack(a), False) if copy is False else (numpy.asarray(a), True)
    elif isinstance(a, ndarray) and dtype is order is device is None and not copy and a.ndim:
        return a
    return _placed(_asarray(a, dtype, order, copy=copy), device)


def from_dlpack(x: Any, /, *, device: Any = None, copy: Any = None) -> Any:
    """An array over another library's memory. Each side sees what the other writes."""
    return _placed(_asarray(x if isinstance(x, ndarray) else _tensors.take(x, not copy), copy=copy or None), device)


def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    reshaped = _reshape(_asarray(a, copy=True, order=order if order in "CF" else None) if copy else a, shape, order)
    if copy is False and reshaped.size and not _own("may_share_memory")(a, reshaped):
        raise ValueError("unable to avoid a copy while reshaping")
    return reshaped


def sort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: bool = False
) -> Any:
    if not descending:
        return _sort(a, axis, kind, order, stable=stable)
    return _flip(_sort(_flip(a, axis), axis, kind, order, stable=stable), axis)


def argsort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: bool = False
) -> Any:
    if not descending:
        return _argsort(a, axis, kind, order, stable=stable)
    # Sorting from the far end keeps equal elements in their order.
    backwards = _flip(_argsort(_flip(a, axis), axis, kind, order, stable=stable), axis)
    return backwards.shape[axis or 0] - 1 - backwards


def frequencies(name: str) -> Callable[..., Any]:
    own = _own(f"fft.{name}")

    @functools.wraps(own, ("__name__",), ())
    def make(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Any:
        return _placed(_asarray(own(n, d), dtype), device)

    del make.__wrapped__
    return make


class __array_namespace_info__:
    """What this namespace can do, and on which devices."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _native.MAX_RANK}

    def default_device(self) -> str:
        return str(_zeros(0).device)

    def devices(self) -> tuple[str, ...]:
        return ("cpu", *(f"cuda:{ordinal}" for ordinal in _native.cards()))

    def default_dtypes(self, *, device: Any = None) -> dict[str, Any]:
        kinds = {"real floating": "float64", "complex floating": "complex128", "integral": "int64", "indexing": "int64"}
        return {kind: numpy.dtype(name) for kind, name in kinds.items()}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, Any]:
        return numpy.__array_namespace_info__().dtypes(kind=kind)  # type: ignore[return-value]
