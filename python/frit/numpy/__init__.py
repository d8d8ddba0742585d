"""NumPy's functions, on arrays that are lazy, fuse, and live on the GPU. It follows the array API standard."""

import sys as _sys
from typing import Any as _Any

import numpy as _numpy

from .. import _namespace, _native, _tensors
from .._array import API_VERSIONS as _API_VERSIONS
from .._array import ndarray

__array_api_version__ = _API_VERSIONS[-1]
__array_namespace_info__ = _native.builtin("numpy.__array_namespace_info__", None, False)

_namespace.fill(_sys.modules[__name__], "numpy")
_asarray = _native.builtin("numpy.asarray", None, False)


def asarray(a: _Any, dtype: _Any = None, order: _Any = None, *, device: _Any = None, copy: _Any = None) -> _Any:
    """An array of frit's. One of NumPy's is copied, as CuPy would, unless `copy` is `False`."""
    if isinstance(a, _numpy.ndarray) and a.dtype.kind in "biufc":
        a, copy = (from_dlpack(a), False) if copy is False else (_numpy.asarray(a), True)
    elif isinstance(a, ndarray) and dtype is order is device is copy is None and a.ndim:
        return a
    return _asarray(a, dtype, order, device=device, copy=copy)


def from_dlpack(x: _Any, /, *, device: _Any = None, copy: _Any = None) -> _Any:
    """An array over another library's memory. Each side sees what the other writes."""
    return _asarray(x if isinstance(x, ndarray) else _tensors.take(x, not copy), device=device, copy=copy)


def asnumpy(a: _Any) -> _numpy.ndarray:
    """A copy on the host, as NumPy's."""
    return _numpy.array(a)
