"""Decorators for the functions that Numba compiles."""

import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np

from streameval.core.linking import KernelCompiler, PartCompiler

integer: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""A cast to Numba's usual integer. `int` would keep an unsigned or narrower type."""

# Kernels work on arrays that Python allocated, so they need no reference counting.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": PartCompiler, **_OPTIONS}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A function that Python calls: compiled once, cached on disk, and run without the GIL."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, pipeline_class=KernelCompiler, **_OPTIONS)(
        function
    )
    if _enable_caching(dispatcher):
        # Numba watches only the kernel's own file, and would keep stale copies of what it calls.
        modules = sorted(_modules_behind(function.__module__))
        dispatcher._cache._cache_file._source_stamp = [_digest(name) for name in modules]
    return cast(F, dispatcher)


def inline[F: Callable[..., Any]](function: F) -> F:
    """A small part of a kernel."""
    return cast(F, numba.njit(forceinline=True, **_INNER)(function))


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """A large part of a kernel."""
    return cast(F, numba.njit(**_INNER)(function))


def template[F: Callable[..., Any]](function: F) -> F:
    """A part of a kernel that takes other parts as arguments."""
    return cast(F, numba.njit(inline="always", **_INNER)(function))


def _enable_caching(dispatcher: Any) -> bool:
    """In NUMBA_CACHE_DIR, beside the source or in the user's cache, else among the temporary files."""
    chosen = numba.config.CACHE_DIR
    try:
        try:
            dispatcher.enable_caching()
        except RuntimeError:
            numba.config.CACHE_DIR = str(_private_temporary_directory())
            dispatcher.enable_caching()
    except RuntimeError, OSError:
        return False  # Every run compiles, which is only slow.
    finally:
        numba.config.CACHE_DIR = chosen
    return True


def _private_temporary_directory() -> Path:
    """The cache holds code that will be run, so a directory that someone else has prepared is refused."""
    user = os.getuid() if hasattr(os, "getuid") else None  # Windows gives each user a directory anyway.
    directory = Path(tempfile.gettempdir(), f"streameval-kernels-{user}")
    directory.mkdir(mode=0o700, exist_ok=True)
    found = directory.lstat()
    if user is not None and (
        not stat.S_ISDIR(found.st_mode) or found.st_uid != user or found.st_mode & 0o077
    ):
        raise PermissionError(f"{directory} is not private")
    return directory


@cache
def _digest(module: str) -> bytes:
    """Of the text, since an image may give every file the same time, and a reinstall a new one."""
    return hashlib.sha256(Path(str(sys.modules[module].__file__)).read_bytes()).digest()


def _modules_behind(name: str) -> set[str]:
    found, waiting = {name}, [name]
    while waiting:
        module = sys.modules[waiting.pop()]
        # A package's members are whichever of its modules happen to have been imported so far.
        for value in [] if hasattr(module, "__path__") else list(vars(module).values()):
            origin = value.__name__ if isinstance(value, type(sys)) else getattr(value, "__module__", None)
            if isinstance(origin, str) and origin.startswith("streameval.") and origin not in found:
                found.add(origin)
                waiting.append(origin)
    return found
