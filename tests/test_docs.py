"""The manual's commands and examples work. Run as a script, this rewrites its tables of settings."""

import dataclasses
import json
import re
import shlex
import shutil
import signal
import sys

import pytest
from support import ROOT, WARM_PYTHON
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tdleaf.cli.commands import COMMANDS
from tdleaf.config.settings import Config, Launch
from tdleaf.config.settings_file import read_settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TRAINING, FIRST_TABLE = ROOT / "docs" / "training.md", "### Saved with the run"


def settings_tables():
    lines = []
    for title, kind in ((FIRST_TABLE, Config), ("### For this start only", Launch)):
        lines += [title, "", "| Setting | Default | Meaning |", "|---|---|---|"]
        for field in dataclasses.fields(kind):
            about = field.metadata
            default = "" if field.default in (None, "", (), dataclasses.MISSING) else f"`{json.dumps(field.default)}`"
            choices = " One of " + ", ".join(f"`{each}`" for each in about["choices"]) + "." if about["choices"] else ""
            scope = {"run": " *Fixed.*", "network": " *Can differ by network.*", "": ""}[about["scope"]]
            lines.append(f"| `{field.name}` | {default} | {about['help']}{choices}{scope} |")
        lines.append("")
    return "\n".join(lines)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = [
        shlex.split(line.partition(" > ")[0], comments=True)
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
    ]
    lines = [words[1:] if words and words[0].startswith("TDLEAF_TOKEN=") else words for words in lines]
    return [words[1:] for words in lines if words[:1] == ["tdleaf"]]


def test_the_settings_reference_is_current():
    assert TRAINING.read_text().endswith(settings_tables()), "run: python tests/test_docs.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for name, *words in commands(page):
        COMMANDS[name].parse(words)
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        if target.startswith("https://"):
            continue
        assert (path := page.parent / (target or page.name)).exists(), target
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-").replace("'", "")
                for title in re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            ]


def test_the_readmes_commands(start, run):
    """Training is cut short, and the pasted line of the second machine is the one that the chief prints."""
    ran = []
    for name, *words in commands(ROOT / "README.md"):
        if name == "chief":
            chief = start(name, *words, "--listen", "127.0.0.1:0", "--workers", 0, "--positions", 5000)
            chief.says("Training")
        elif name == "worker":
            run(*shlex.split(chief.out.splitlines()[0])[1:], "--workers", 1), chief.finish()
        else:
            run(name, *words, *{"train": ["--minutes", 0.05], "match": ["--games", 2]}.get(name, []))
        ran.append(name)
    assert {"train", "play", "chief", "worker"} <= set(ran)


def test_the_nights_word_for_word(start, run, tmp_path):
    """A night ends with Ctrl-C, once it is under way. Only the match is cut short."""
    for name, *words in commands(ROOT / "docs" / "nights.md"):
        if "inf" in words:
            more = ["--listen", "127.0.0.1:0"] if name == "chief" else []
            night = start(name, *words, *more)
            night.says("Rated")
            night.popen.send_signal(signal.SIGINT)
            night.finish()
        else:
            run(name, *words, *(["--games", 2] if name == "match" else []))
    status = run("status", "night", "--json").json
    assert status["rating_low"] < status["rating"] < status["rating_high"]
    events = EventAccumulator(str(tmp_path / "log" / "night" / "tensorboard" / "main")).Reload()
    assert events.Scalars("Elo_against_reference/rating")[-1].value == pytest.approx(status["rating"])
    assert (tmp_path / "night.safetensors").exists()


@pytest.mark.parametrize(
    "code", [code for page in PAGES for code in blocks(page, "python")], ids=lambda code: code.split()[-1][:20]
)
def test_the_python_examples(run, tmp_path, code):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    assert run("-c", code, command=WARM_PYTHON if "tdleaf.train(" in code else [sys.executable]).err == ""


def test_the_example_settings_are_valid():
    assert all(read_settings(str(path)) for path in (ROOT / "examples").glob("*.toml"))


if __name__ == "__main__":
    TRAINING.write_text(TRAINING.read_text().partition(FIRST_TABLE)[0] + settings_tables())
