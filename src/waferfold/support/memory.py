"""How much more memory this process may take."""

import sys
from contextlib import suppress
from pathlib import Path

# Where a container's limit is told, by control groups of version 2 and of version 1.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    """The least of the free memory, and what a container's limit and `ulimit` leave."""
    import psutil

    used = psutil.Process().memory_info()
    limits = [psutil.virtual_memory().available]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # the file says "max" if there is no limit
            limits.append(int(Path(name).read_text()) - used.rss)
    limits += [cap - getattr(used, measure) for measure, cap in _ulimits().items()]
    return max(min(limits), 0)


def require_room(needed_bytes: float) -> None:
    """Raise MemoryError if a `ulimit` leaves too little for a library that would crash instead."""
    if _ulimits() and available_bytes() < needed_bytes:
        raise MemoryError


def _ulimits() -> dict[str, int]:
    """The caps that `ulimit -v` and `-d` set, each under psutil's name for what it caps."""
    if sys.platform != "linux":  # other systems do not enforce them
        return {}
    import resource

    kinds = {"vms": resource.RLIMIT_AS, "data": resource.RLIMIT_DATA}
    caps = {measure: resource.getrlimit(kind)[0] for measure, kind in kinds.items()}
    return {measure: cap for measure, cap in caps.items() if cap != resource.RLIM_INFINITY}
