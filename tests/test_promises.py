"""What a release has offered keeps working. `fixtures/interface-1.json` was written by that release."""

import dataclasses
import json

import pytest
from support import FIXTURES, INPUTS

import tdleaf
from tdleaf.cli.commands import CLASSIC, COMMANDS
from tdleaf.uci.options import OPTIONS

OFFERED = json.loads((FIXTURES / "interface-1.json").read_text())


def test_python_names_and_fields():
    assert all(getattr(tdleaf, name) for name in OFFERED["python_names"])
    fields = [field.name for field in dataclasses.fields(tdleaf.SearchResult)]
    assert fields[: len(OFFERED["search_result"])] == OFFERED["search_result"]


def test_every_setting_takes_its_old_default():
    config = dataclasses.asdict(tdleaf.Config(**OFFERED["settings"]))
    assert json.loads(json.dumps(config)).items() >= OFFERED["settings"].items()


def test_a_setting_that_had_a_default_still_has_one_of_its_type():
    defaults = json.loads(json.dumps(dataclasses.asdict(tdleaf.Config())))
    had_defaults = {name: type(value) for name, value in OFFERED["settings"].items() if value is not None}
    assert {name: type(defaults[name]) for name in had_defaults} == had_defaults


@pytest.mark.parametrize(("commands", "offered"), [(COMMANDS, "flags"), (CLASSIC, "classic_flags")])
def test_flags(commands, offered):
    for name, flags in OFFERED[offered].items():
        assert {flag.name for flag in commands[name].flags} >= set(flags)


def test_uci_options():
    assert {option.declaration() for option in OPTIONS} >= set(OFFERED["uci_options"])


def test_json_fields(run):
    status = run("status", FIXTURES / "run-1", "--json").json
    match = run("match", "material", "random", "--depth", 1, "--sprt", "0,100", "--json").json
    found = {
        "status": status,
        "status_network": status["networks"][0],
        "match": match,
        "match_sprt": match["sprt"],
        "suite": run("suite", "material", INPUTS / "mate-suite.epd", "--depth", 2, "--json").json,
        "bench": run("bench", "--json").json,
    }
    for name, fields in OFFERED["json_fields"].items():
        assert found[name].keys() >= set(fields), name
