"""Settings for a process that has a thread for each of thousands of calls."""

import ctypes
import platform
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MALLOC = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 8 * 2**20, _M_TRIM_THRESHOLD: 32 * 2**20}


def prepare_for_many_threads() -> None:
    # The engine gives up the GIL at every read, and by default a busy worker keeps it for 5 ms.
    # Much less is worse, since every waiting thread wakes this often.
    sys.setswitchinterval(0.001)
    # Otherwise each of up to 8 heaps per core keeps room for the largest banks that it held.
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _MALLOC.items():
            ctypes.CDLL(None).mallopt(setting, value)
