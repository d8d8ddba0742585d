# The names and parameters are NumPy's, so a type checker is shown NumPy's own declarations.
from typing import Any

import numpy as _numpy
from numpy import *  # noqa: F403
from numpy import fft as fft
from numpy import linalg as linalg
from numpy import random as random
from numpy import testing as testing

__array_api_version__: str

def asnumpy(a: Any) -> _numpy.ndarray[Any, Any]: ...
