"""Makes Python's, NumPy's and SciPy's own objects from those of frit's that a proxy would not serve."""

import collections
import functools
import importlib
from typing import Any

from . import _native, _pickling
from ._proxies import deep_copy


@functools.cache
def _tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name.rpartition(".")[2], fields, rename=True)  # type: ignore[misc]


def named_tuple(name: str, fields: tuple[str, ...], items: tuple[Any, ...]) -> Any:
    return _tuple_class(name, fields)._make(items)


def text_array(strings: list[str], shape: list[int], width: int, is_writable: bool) -> Any:
    import numpy

    array = numpy.array(strings, f"U{width}").reshape(shape)
    # It is a copy, so a write would be lost.
    array.flags.writeable = is_writable
    return array


def real_instance(proxy: Any, module: str, name: str) -> Any:
    """NumPy's or SciPy's own version of one of frit's objects, over the same arrays. Any other stays a proxy."""
    import numpy

    if module == "scipy.sparse":
        import scipy.sparse

        is_coordinates = name.startswith("coo")
        parts = (proxy.data, (proxy.row, proxy.col)) if is_coordinates else (proxy.data, proxy.indices, proxy.indptr)
        matrix = getattr(scipy.sparse, name)(parts, shape=proxy.shape)
        # SciPy tidies the others in place, which would leave frit's with arrays of the wrong length.
        return matrix if is_coordinates or matrix.has_canonical_format else matrix.copy()
    if module == "scipy.sparse.linalg" and hasattr(proxy, "matvec"):
        from scipy.sparse.linalg import LinearOperator

        return LinearOperator(proxy.shape, proxy.matvec, getattr(proxy, "rmatvec", None), dtype=proxy.dtype)
    match name:
        case "matrix":
            return numpy.asmatrix(proxy.A)
        case "_FrozenNormal":
            return importlib.import_module("scipy.stats").norm(proxy._loc[()], proxy._scale[()])
        case "finfo" | "iinfo":
            return getattr(numpy, name)(proxy.dtype)
        case "poly1d":
            return numpy.poly1d(proxy.coeffs, variable=proxy.variable)
        # Each use takes a seed from frit's stream, so a seeded program repeats itself.
        case "Generator":
            return _generator(numpy.random.Generator, numpy.random.PCG64(int(proxy.integers(2**62))), proxy)
        case "RandomState":
            return _generator(numpy.random.RandomState, int(proxy.randint(2**31)), proxy)
    return proxy


@functools.cache
def _generator_class(base: type) -> type:
    """It comes back as frit's generator, and is pickled and copied as that."""
    members = {"__module__": base.__module__, "__frit_carrier__": True, "__reduce__": _pickling.reduce_generator}
    return type(base.__name__, (base,), members | {"__deepcopy__": deep_copy})


def _generator(base: type, seed: Any, proxy: _native.Object) -> Any:
    made = _generator_class(base)(seed)
    made.__frit_value__ = proxy
    return made
