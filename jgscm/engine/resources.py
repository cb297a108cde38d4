"""The cores and the memory that a call may use."""

import contextlib
import contextvars
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import jax

_ALWAYS_FITS = 2**26  # bytes
_copies = contextvars.ContextVar("copies", default=1)
_GROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """A call was refused before its work began, since its result cannot fit. `args` are the shortfall and advice."""

    def __str__(self) -> str:
        return " ".join(self.args)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def kernel_threads() -> int:
    """The threads for a kernel that is being traced."""
    return max(1, cores() // _copies.get())


@contextlib.contextmanager
def sharing_cores(copies: int) -> Iterator[None]:
    """For tracing a program of which `copies` will run at once."""
    token = _copies.set(copies)
    try:
        yield
    finally:
        _copies.reset(token)


def free_memory() -> float:
    """The bytes that a result can take on the first device, or infinity if the system does not say."""
    if (device := jax.local_devices()[0].memory_stats()) and "bytes_limit" in device:
        return (device["bytes_limit"] - device.get("bytes_in_use", 0)) / 2  # joining the chunks copies them
    return free_host_memory()


def free_host_memory() -> float:
    limits = [math.inf]
    with contextlib.suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError):
        found = re.findall(r"(?:MemAvailable|SwapFree): *(\d+) kB", Path("/proc/meminfo").read_text())
        limits.append(1024 * sum(map(int, found)) or math.inf)
    for path in _GROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def check_room(draws: int, needed: int) -> None:
    """Refuses a result of `needed` bytes if it cannot fit."""
    if needed > _ALWAYS_FITS and needed > (free := free_memory()):
        raise TooLargeError(
            f"The result of {draws:,} draws needs {gigabytes(needed)}, but {gigabytes(free)} of memory is free.",
            "Keep fewer variables with outputs=[...], or work in chunks: jgscm.summarize streams draws into running "
            "summaries, jgscm.write_draws into a Parquet file, and jgscm.stream into a loop of your own.",
        )


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.{1 if size >= 1e9 else 3}f} GB"
