"""How much memory this process may use."""

from pathlib import Path

from nnspec.errors import NnspecError

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def memory_limit() -> int:
    """Bytes: the machine's memory, or less under a container's, a batch job's or `ulimit -d`'s cap."""
    import psutil

    limits = [psutil.virtual_memory().total, *_cgroup_limits()]
    if hasattr(psutil, "RLIMIT_DATA"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_DATA)[0])
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: int, purpose: str, help: str, extra: bool = False) -> None:
    """`needed` includes what the process holds already, unless it is `extra`."""
    import psutil

    held = 0 if extra else psutil.Process().memory_info().rss
    available = min(memory_limit(), psutil.virtual_memory().available + held)
    if needed > available:
        raise NnspecError(f"{purpose} needs {_gigabytes(needed)} of memory, and there is {_gigabytes(available)}", help)


def _gigabytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB"


def _cgroup_limits() -> list[int]:
    files = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller in ("", "memory"):  # version 2, or version 1
            name = "memory.limit_in_bytes" if controller else "memory.max"
            own = Path(group.lstrip("/"))
            files += [_CGROUPS / controller / folder / name for folder in (own, *own.parents)]
    texts = [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdigit()]
