"""What a GPU worker needs of the machine and of the settings. Nothing here starts CUDA in the calling process."""

import importlib.util
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

from tdleaf.config.settings import DEFAULT_GAME, Config
from tdleaf.engine.constants import FEATURES, MAX_PIECES
from tdleaf.errors import InputError
from tdleaf.gpu.card import WARP, CardInfo
from tdleaf.nn.architectures.nnue import NnueShape
from tdleaf.system.console import counted
from tdleaf.system.processes import CONTEXT

Result = TypeVar("Result")

LEAST_CAPABILITY = (7, 5)
LEAST_FREE_BYTES = 3 << 30  # a card of 6 GB has this much left beside a desktop
_MAX_PLIES = 1000
_FIXED = {
    "game": DEFAULT_GAME,
    "architecture": "nnue",
    "rule": "td_leaf",
    "optimizer": "adam",
    "loss": "cross_entropy",
    "replay": True,
    "population": 1,
    "gradient_delay": 0,
    "epsilon": 0,
}


def check_settings(config: Config) -> None:
    """`config` is a run's, with its network's shape filled in."""
    own = config.member(0)
    if own.mode != "gpu":
        raise InputError(
            f"A card cannot join a run in mode {own.mode}. Give its chief --mode gpu, or leave --gpus out."
        )
    for name, needed in _FIXED.items():
        if (value := getattr(own, name)) != needed:
            raise InputError(
                f"A card can train only with {name} = {needed!r}, not {value!r}. Change it, or use no card."
            )
    if own.depth:
        raise InputError("A card searches by nodes, not to a depth. Give nodes, or use no card.")
    if (own.hidden or 0) % (2 * WARP):
        raise InputError(f"A card needs hidden to be a multiple of {2 * WARP}, not {own.hidden}.")
    if own.max_plies > _MAX_PLIES:
        raise InputError(f"A card plays at most {_MAX_PLIES} plies a game. Lower max_plies.")


def _count_cards() -> int:
    from tdleaf.gpu import cuda

    return cuda.count_cards()


def _try_card(index: int) -> CardInfo:
    from tdleaf.gpu import cuda, source

    with cuda.opened(index, source.kernel_source(NnueShape(FEATURES, MAX_PIECES, 2 * WARP, 1), max_plies=2)) as card:
        return card.info


def _in_a_child(work: Callable[..., Result], *arguments: int) -> Result:
    if not importlib.util.find_spec("cupy"):
        raise InputError("Training on a card needs the extra `gpu`. Run `pip install '.[gpu]'` in tdleaf's folder.")
    with ProcessPoolExecutor(1, CONTEXT) as child:
        return child.submit(work, *arguments).result()


def count_cards() -> int:
    """Raises InputError if the extra or the driver is missing."""
    return _in_a_child(_count_cards)


def usable_card(index: int) -> CardInfo:
    """Opens only this card, and compiles the kernels for it. Raises Error if it cannot train."""
    check_card(card := _in_a_child(_try_card, index))
    return card


def check_card(card: CardInfo) -> None:
    if card.capability < LEAST_CAPABILITY:
        major, minor = card.capability
        raise InputError(f"The {card.name} has compute capability {major}.{minor}, and tdleaf needs 7.5. Use another.")
    if card.free_bytes < LEAST_FREE_BYTES:
        raise InputError(
            f"The {card.name} has {card.free_bytes / 2**30:.1f} GB free, and tdleaf needs {LEAST_FREE_BYTES >> 30}. "
            "Close other programs that use it, or choose another card with CUDA_VISIBLE_DEVICES."
        )


def check_cards(wanted: int) -> None:
    if wanted and wanted > (count := count_cards()):
        raise InputError(f"--gpus is {wanted}, but this machine has {counted(count, 'card')}. Lower it.")
    for index in range(wanted):
        usable_card(index)
