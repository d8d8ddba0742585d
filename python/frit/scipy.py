"""The parts of SciPy that frit runs on the GPU, for `frit.numpy`'s arrays."""

import sys as _sys
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from . import _namespace

_namespace.fill(_sys.modules[__name__], "scipy")

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Any: ...
