"""A real card, through CuPy and NVRTC. Import this only in a process that will not fork: CUDA does not survive that."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from tdleaf.engine.memory import Array
from tdleaf.errors import Error, InputError
from tdleaf.gpu.card import CardArray, CardInfo

COMPILE_OPTIONS = ("--std=c++17",)
_BLOCK_THREADS = 128
_CUDA_ERRORS = (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)


def _describe(index: int) -> CardInfo:
    about = cupy.cuda.runtime.getDeviceProperties(index)
    free_bytes, _ = cupy.cuda.Device(index).mem_info
    return CardInfo(about["name"].decode(), (about["major"], about["minor"]), free_bytes, about["multiProcessorCount"])


def list_cards() -> list[CardInfo]:
    try:
        return [_describe(index) for index in range(cupy.cuda.runtime.getDeviceCount())]
    except _CUDA_ERRORS as error:
        raise InputError(
            f"No NVIDIA card can be used ({error}). Install NVIDIA's driver, version 525 or later, and check that "
            "`nvidia-smi` lists the card."
        ) from error


class CudaCard:
    def __init__(self, index: int, source: str) -> None:
        cupy.cuda.Device(index).use()
        module = cupy.RawModule(code=source, options=COMPILE_OPTIONS)
        module.compile()
        self._kernel_named = functools.cache(module.get_function)
        self.info = _describe(index)

    def zeros(self, count: int, dtype: Any) -> CardArray:
        return cupy.zeros(count, dtype)

    def upload(self, values: Array) -> CardArray:
        return cupy.asarray(np.ascontiguousarray(values))

    def download(self, array: CardArray) -> Array:
        return cupy.asnumpy(array)

    def launch(self, kernel: str, threads: int, *arguments: Any) -> None:
        typed = [
            np.int64(each) if isinstance(each, int) else np.float32(each) if isinstance(each, float) else each
            for each in arguments
        ]
        self._kernel_named(kernel)((-(-threads // _BLOCK_THREADS),), (_BLOCK_THREADS,), tuple(typed))


@contextlib.contextmanager
def opened(index: int, source: str) -> Iterator[CudaCard]:
    """Turns whatever the card raises meanwhile into a plain error."""
    try:
        yield CudaCard(index, source)
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise Error(f"Card {index} is out of memory. Close other programs that use it, or lower batch_size.") from error
    except cupy.cuda.compiler.CompileException as error:
        raise Error(f"The kernels do not compile for card {index}. Install the extra `gpu` again.\n{error}") from error
    except _CUDA_ERRORS as error:
        raise Error(f"Card {index} has failed ({error}). Check it with `nvidia-smi`, and start again.") from error
