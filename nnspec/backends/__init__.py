"""What compiles and runs a program. `protocol` says what a back end offers."""

from nnspec.backends.protocol import Backend


def open_backend(threads: int | None = None) -> Backend:
    from nnspec.backends.cpu.backend import CpuBackend  # LLVM is slow to import

    return CpuBackend(threads)
