"""How much more memory this process may take."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

# Where a container's limit is told, by control groups of version 2 and of version 1.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    """The least of the free memory, and what a container's limit and `ulimit` leave."""
    used = psutil.Process().memory_info()
    limits = [psutil.virtual_memory().available]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # the file says "max" if there is no limit
            limits.append(int(Path(name).read_text()) - used.rss)
    if sys.platform == "linux":  # other systems do not enforce these two
        import resource

        for kind, taken in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data)):
            if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                limits.append(cap - taken)
    return max(min(limits), 0)
