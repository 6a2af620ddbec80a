"""A card that runs the real kernels on the CPU. Run as a script, this is `tdleaf` on a machine with two such cards.

It replaces only what CuPy does: the list of cards, their memory, and the launch of a kernel.
"""

import ctypes
import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from tdleaf.engine.memory import aligned_zeros
from tdleaf.gpu.card import WARP, CardInfo

INFO = CardInfo("emulated card", (9, 0), free_bytes=6 << 30, multiprocessors=1)
CHECKS = ["-fsanitize=bounds,shift-exponent,alignment,integer-divide-by-zero", "-fsanitize-undefined-trap-on-error"]


@functools.cache
def compiled(source):
    launchers = [
        f'extern "C" bool launch_{name}(i64 n, char* kinds, void** at) {{ return launch({name}, n, kinds, at); }}'
        for name in re.findall(r"^KERNEL (\w+)", source, re.MULTILINE)
    ]
    emulator = (Path(__file__).parent / "gpu" / "emulator.h").read_text()
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++17", "-march=native", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-O1", *CHECKS]
        text = "\n".join([f"constexpr int WARP = {WARP};", emulator, source, *launchers])
        subprocess.run(["g++", *flags, "-x", "c++", "-", "-o", f"{folder}/kernels.so"], input=text.encode(), check=True)
        return ctypes.CDLL(f"{folder}/kernels.so")


class EmulatedCard:
    info = INFO

    def __init__(self, source):
        self._kernels = compiled(source)

    def zeros(self, count, dtype):
        return aligned_zeros(count, dtype)

    def upload(self, values):
        array = aligned_zeros(values.size, values.dtype).reshape(values.shape)
        array[...] = values
        return array

    def download(self, array):
        return array.copy()

    def launch(self, kernel, threads, *arguments):
        kinds = "".join("i" if isinstance(each, int) else "f" if isinstance(each, float) else "p" for each in arguments)
        makers = {"i": ctypes.c_int64, "f": ctypes.c_float, "p": lambda array: ctypes.c_void_p(array.ctypes.data)}
        values = [makers[kind](each) for kind, each in zip(kinds, arguments, strict=True)]
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        launcher = getattr(self._kernels, f"launch_{kernel}")
        launcher.restype = ctypes.c_bool
        assert launcher(ctypes.c_int64(-(-threads // 128) * 128), kinds.encode(), addresses), f"{kernel} got {kinds}"


def main():
    from tdleaf import cli
    from tdleaf.gpu import cuda, sizing

    class Card(EmulatedCard):
        """It falls off the bus when the file that TDLEAF_TEST_UNPLUG names appears."""

        def __init__(self, index, source):
            super().__init__(source)

        def download(self, array):
            if os.path.exists(os.environ.get("TDLEAF_TEST_UNPLUG", "")):
                raise cuda.cupy.cuda.runtime.CUDARuntimeError(719)
            return super().download(array)

    cuda.CudaCard, cuda.count_cards = Card, lambda: 2
    sizing._GAMES_PER_MULTIPROCESSOR = 8
    cli.main()


if __name__ == "__main__":
    main()
