"""Exchanges arrays with CuPy, PyTorch, JAX and any other library that has DLPack or CUDA's array interface."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from . import _native
from ._inspection import package_of

HOST, CUDA, MANAGED = 1, 2, 13

# DLPack's names for a card's default stream, and for wanting no order.
_DEFAULT_STREAM, _NO_STREAM = 1, -1

_LIBRARIES = {"torch": "torch", "cupy": "cupy", "cupyx": "cupy", "jax": "jax", "jaxlib": "jax"}


def library_of(thing: object) -> str | None:
    return _LIBRARIES.get(package_of(thing))


def _allocation(array: Any) -> tuple[int, int] | None:
    """The start and the size of the memory that it is a view of, so that frit sees all such views as one buffer's."""
    match library_of(type(array)):
        case "torch":
            return array.untyped_storage().data_ptr(), array.untyped_storage().nbytes()
        case "cupy":
            return array.data.mem.ptr, array.data.mem.size
    return None


def take(array: Any, is_lasting: bool) -> Any:
    """One of frit's arrays over the same memory. Unless it is lasting, that of the host is shared for one call only."""
    if not hasattr(array, "__dlpack_device__"):
        return _take_by_interface(array)
    kind, ordinal = array.__dlpack_device__()
    stream = _native.card_stream(ordinal) if kind in (CUDA, MANAGED) else None
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    return _native.import_capsule(capsule, _allocation(array), library_of(type(array)) != "jax", is_lasting)


def _take_by_interface(array: Any) -> Any:
    import numpy

    interface = array.__cuda_array_interface__
    dtype, shape = numpy.dtype(interface["typestr"]), list(interface["shape"])
    dense = [int(numpy.prod(shape[axis + 1 :])) * dtype.itemsize for axis in range(len(shape))]
    strides = interface.get("strides") or dense
    if interface.get("mask") is not None or not dtype.isnative or any(stride % dtype.itemsize for stride in strides):
        raise BufferError("frit cannot share an array that is masked, swapped or unaligned: pass a copy")
    layout = shape, [stride // dtype.itemsize for stride in strides]
    return _native.borrow_pointer(array, interface["data"], dtype.name, layout, interface.get("stream"))


def device_of(array: Any) -> tuple[int, int]:
    kind, _, ordinal = str(array.device).partition(":")
    return (HOST, 0) if kind == "cpu" else (CUDA, int(ordinal))


def export(
    array: Any,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
    is_frozen: bool = False,
) -> Any:
    """`__dlpack__`"""
    own = device_of(array)
    kind, ordinal = own if dl_device is None else dl_device
    if kind not in (HOST, CUDA) or (copy is False and (kind, ordinal) != own):
        raise BufferError(f"an array on {array.device} cannot be given to DLPack's device {dl_device} in this way")
    if kind == HOST and stream is not None:
        raise ValueError("an array on the host takes no stream")
    if copy or (is_frozen and not array.flags.c_contiguous):
        array = array.copy()
    elif any(stride < 0 for stride in array.strides) and kind == CUDA:
        raise BufferError("few libraries on the card take a reversed view: pass a .copy()")
    stream = None if kind == HOST or stream == _NO_STREAM else stream or _DEFAULT_STREAM
    is_versioned = max_version is not None and max_version[0] >= 1
    return _native.export_capsule(array, ordinal if kind == CUDA else None, stream, is_versioned, is_frozen)


def interface_of(array: Any) -> dict[str, Any]:
    """`__cuda_array_interface__`"""
    kind, ordinal = device_of(array)
    if kind != CUDA:
        raise AttributeError("an array on the CPU has no __cuda_array_interface__")
    return {
        "version": 3,
        "shape": array.shape,
        "typestr": array.dtype.str,
        "strides": None if array.flags.c_contiguous else array.strides,
        "data": (_native.lend_pointer(array, ordinal), not array.flags.writeable),
        "stream": _native.card_stream(ordinal),
    }


class _Frozen:
    """An array's present values, for JAX, whose arrays must never change."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __dlpack_device__(self) -> tuple[int, int]:
        return device_of(self._array)

    def __dlpack__(self, **settings: Any) -> Any:
        return export(self._array, **settings, is_frozen=True)


def converter_to(library: str) -> Callable[[Any], Any]:
    """What makes one of frit's arrays one of that library's, over the same memory."""
    if library == "jax":
        return lambda array: importlib.import_module("jax.numpy").from_dlpack(_Frozen(array))

    def convert(array: Any) -> Any:
        is_plain = array.flags.writeable and all(stride >= 0 for stride in array.strides)
        return sys.modules[library].from_dlpack(array if is_plain else array.copy())

    return convert


def _is_on_card(thing: object) -> bool:
    if isinstance(thing, str) or type(thing).__name__ == "device":
        return str(thing).startswith("cuda")
    return hasattr(type(thing), "__dlpack_device__") and thing.__dlpack_device__()[0] == CUDA  # type: ignore[attr-defined]


def converter_for(callee: object, others: list[Any]) -> Callable[[Any], Any] | None:
    """How arrays on the card reach a call, given its strings and its Python objects. `None` is as NumPy's."""
    things = [*others, getattr(callee, "__self__", None)]
    is_operator = package_of(callee) in ("_operator", "frit")
    library = next(filter(None, map(library_of, things)), None) if is_operator else library_of(callee)
    if library == "jax":
        return converter_to(library) if sys.modules["jax"].default_backend() == "gpu" else None
    if library == "cupy" or (
        library and (getattr(callee, "__name__", "") == "from_dlpack" or any(map(_is_on_card, things)))
    ):
        return converter_to(library)
    # A program that was written for NumPy hands PyTorch arrays on the host, and expects tensors there.
    return None
