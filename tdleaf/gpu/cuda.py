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


def count_cards() -> int:
    """This opens no card, so a card that is full or broken does not get in the way."""
    try:
        return cupy.cuda.runtime.getDeviceCount()
    except _CUDA_ERRORS as error:
        raise InputError(
            f"No NVIDIA card can be used ({error}). Install NVIDIA's driver, version {_least_driver()} or later, and "
            "check that `nvidia-smi` lists the card."
        ) from error


def _least_driver() -> int:
    return 580 if cupy.cuda.driver.get_build_version() >= 13_000 else 525


class CudaCard:
    def __init__(self, index: int, source: str) -> None:
        cupy.cuda.Device(index).use()
        self.info = _describe(index)
        module = cupy.RawModule(code=source, options=COMPILE_OPTIONS)
        try:
            module.compile()
        except _CUDA_ERRORS:
            raise
        except (RuntimeError, OSError, ImportError) as error:  # CuPy loads the compiler only now
            raise Error(
                f"NVIDIA's compiler, NVRTC, cannot be used ({error}). Install the extra `gpu` again."
            ) from error
        self._kernel_named = functools.cache(module.get_function)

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
        raise Error(
            f"Card {index} has failed ({error}). Check it with `nvidia-smi`. If other programs fill it, close them, or "
            "choose another card with CUDA_VISIBLE_DEVICES."
        ) from error
