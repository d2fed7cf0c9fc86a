"""Process-wide settings. Entry points make them; the library never does."""

import ctypes
import gc
import importlib
import os
import platform
import sys


def configure_process() -> None:
    """Call this before torch is imported, which reads the environment once."""
    configure_allocator()
    if "torch" in sys.modules:
        return
    # By default an idle thread spins for milliseconds, on a core that a preempted thread needs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # torch creates a million permanent objects, which every full collection would visit, at exit too.
    gc.disable()
    try:
        importlib.import_module("torch")
        gc.freeze()
    finally:
        gc.enable()


def configure_allocator() -> None:
    """Make glibc reuse large blocks, or each feature map is paged in from the kernel again."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_threshold, m_arena_max = -1, -3, -8  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(m_trim_threshold, 2**31 - 1)
        libc.mallopt(m_mmap_threshold, 2**30)
        libc.mallopt(m_arena_max, 1)  # another thread's arena would unmap each large block again
