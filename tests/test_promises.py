"""What a release has offered keeps working. Each `fixtures/interface-N.json` was written by a release."""

import dataclasses
import json
import re

import pytest
from support import FIXTURES, INPUTS, ROOT

import tdleaf
from tdleaf.cli.commands import CLASSIC, COMMANDS
from tdleaf.config.settings import Launch
from tdleaf.uci.options import OPTIONS

# CHANGELOG.md has the upgrade step for each of these.
NOW_AUTOMATIC = {"trainers", "td_lambda"}
WITHDRAWN = {"endings_first", "widen"}
WITHDRAWN_FLAGS = WITHDRAWN | {"token"}


@pytest.fixture(params=[1, 2])
def offered(request):
    offered = json.loads((FIXTURES / f"interface-{request.param}.json").read_text())
    offered["settings"] = {name: value for name, value in offered["settings"].items() if name not in WITHDRAWN}
    return offered


def test_python_names_and_fields(offered):
    assert all(getattr(tdleaf, name) for name in offered["python_names"])
    fields = [field.name for field in dataclasses.fields(tdleaf.SearchResult)]
    assert fields[: len(offered["search_result"])] == offered["search_result"]


def test_every_setting_takes_its_old_default(offered):
    config = dataclasses.asdict(tdleaf.Config(**offered["settings"]))
    assert json.loads(json.dumps(config)).items() >= offered["settings"].items()


def test_the_defaults_are_those_of_the_last_release():
    last = json.loads((FIXTURES / "interface-2.json").read_text())
    defaults = json.loads(json.dumps(dataclasses.asdict(tdleaf.Config()) | dataclasses.asdict(Launch())))
    assert {
        name for name, value in (last["settings"] | last["launch"]).items() if defaults.get(name, ()) != value
    } == WITHDRAWN | NOW_AUTOMATIC


def test_the_changelog_names_what_is_withdrawn():
    sections = re.findall(r"^### Upgrad.*?(?=^##|\Z)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE | re.DOTALL)
    assert set(re.findall(r"`(?:--)?(\w+)[ `]", "".join(sections))) >= WITHDRAWN_FLAGS | NOW_AUTOMATIC


@pytest.mark.parametrize(("commands", "kind"), [(COMMANDS, "flags"), (CLASSIC, "classic_flags")])
def test_flags(offered, commands, kind):
    for name, flags in offered[kind].items():
        assert {flag.name for flag in commands[name].flags} >= set(flags) - WITHDRAWN_FLAGS


def test_uci_options(offered):
    assert {option.declaration() for option in OPTIONS} >= set(offered["uci_options"])


def test_json_fields(run):
    offered = json.loads((FIXTURES / "interface-2.json").read_text())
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
    for name, fields in offered["json_fields"].items():
        assert found[name].keys() >= set(fields), name
