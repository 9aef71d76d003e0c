"""How the process takes memory from the system."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's parameters.
_NEVER, _LARGEST_ON_HEAP = -1, 2**25


def keep_freed_memory() -> None:
    """For the rest of the process, glibc reuses freed blocks of up to 32 MiB, and does not hand them back.

    Otherwise the system maps and zeroes a network's activations anew at every step, which in a virtual machine can
    take as long as the arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, _LARGEST_ON_HEAP)
        libc.mallopt(_TRIM_THRESHOLD, _NEVER)
