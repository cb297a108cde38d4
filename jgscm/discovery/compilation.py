"""How the sequential searches are compiled."""

import hashlib
import inspect
from types import ModuleType
from typing import Any

import numba
import numpy as np

njit: Any = numba.njit  # its stubs lack the options used here
integer: Any = np.int64
"""Wraps a constant argument, for which numba would otherwise compile the callee once more."""

kernel = njit(_nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""For functions that allocate nothing and that only compiled code calls."""

entry_point = njit(cache=True, nogil=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)


def fingerprint(*modules: ModuleType) -> int:
    """For an entry point to close over: numba's cache watches only one file, but its key has a closure's values."""
    return int(hashlib.sha256("".join(map(inspect.getsource, modules)).encode()).hexdigest()[:15], 16)
