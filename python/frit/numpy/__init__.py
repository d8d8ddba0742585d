"""NumPy's functions, on arrays that are lazy, fuse, and live on the GPU. It follows the array API standard."""

import sys as _sys
from typing import Any as _Any

import numpy as _numpy

from .. import _namespace
from .._array import API_VERSIONS as _API_VERSIONS
from .._array import ndarray as ndarray
from . import _standard
from ._standard import __array_namespace_info__ as __array_namespace_info__
from ._standard import argsort as argsort
from ._standard import asarray as asarray
from ._standard import from_dlpack as from_dlpack
from ._standard import reshape as reshape
from ._standard import sort as sort

__array_api_version__ = _API_VERSIONS[-1]

_namespace.fill(_sys.modules[__name__], "numpy")
for _name in "arange astype empty empty_like eye full full_like linspace ones ones_like zeros zeros_like".split():
    globals()[_name] = _standard.with_device(_name)
for _name in ("fftfreq", "rfftfreq"):
    setattr(globals()["fft"], _name, _standard.frequencies(_name))


def asnumpy(a: _Any) -> _numpy.ndarray:
    """A copy on the host, as NumPy's."""
    return _numpy.array(a)
