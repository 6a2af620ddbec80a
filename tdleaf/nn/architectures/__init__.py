"""The architectures, by the name that stands in a weights file and in run.json."""

from tdleaf.errors import InputError, suggest
from tdleaf.nn.architecture import Architecture
from tdleaf.nn.architectures import attack_states, nnue, two_view_screlu

ARCHITECTURES = {
    architecture.name: architecture
    for architecture in [
        two_view_screlu.ARCHITECTURE,
        attack_states.ARCHITECTURE,
        nnue.ARCHITECTURE,
    ]
}


def architecture_named(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise InputError(f"There is no architecture {name!r}. {suggest(name, ARCHITECTURES)}")
    return ARCHITECTURES[name]
