"""glibc malloc settings for job processes."""

import os

_TUNABLES = {
    # Reuse large blocks: faulting in fresh pages costs as much as the arithmetic.
    "mmap_max": 0,
    "trim_threshold": 2**32,
    # Aligned allocations leave small free chunks. If cached, these prevent coalescing, and the
    # heap of a long job grows by gigabytes.
    "tcache_count": 0,
    "arena_max": 1,  # All threads share one arena, and so its free blocks.
}


def tune_child_allocators() -> None:
    """Prepend `_TUNABLES` to GLIBC_TUNABLES, which affects child processes that use glibc."""
    tunables = [f"glibc.malloc.{name}={value}" for name, value in _TUNABLES.items()]
    os.environ["GLIBC_TUNABLES"] = ":".join(filter(None, [*tunables, os.getenv("GLIBC_TUNABLES")]))
