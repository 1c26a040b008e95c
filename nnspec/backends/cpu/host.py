"""The processor that code is generated for."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from dataclasses import dataclass
from pathlib import Path

import llvmlite.binding as llvm

from nnspec.backends.cpu.machine import Machine

_QUOTAS = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # cgroups, versions 2 and 1


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    def machine(self, threads: int) -> Machine:
        features = self.features.split(",")
        if "+avx512f" in features:
            return Machine(lanes=16, registers=32, threads=threads)
        return Machine(lanes=8 if "+avx" in features else 4, registers=16 if self.is_x86 else 32, threads=threads)


@functools.cache
def host() -> Target:
    """NNSPEC_NO_AVX512=1 holds the code to AVX2."""
    features = llvm.get_host_cpu_features()
    if os.environ.get("NNSPEC_NO_AVX512") == "1":
        features.update({name: False for name in features if name.startswith(("avx512", "avx10", "amx"))})
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten())


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container's quota is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in _QUOTAS:
        with contextlib.suppress(OSError):
            quota, period = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split()
            if quota.isdigit():
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores
