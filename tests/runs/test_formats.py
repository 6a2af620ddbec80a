"""Stored runs: each format's fixture, and what damage costs."""

import dataclasses
import json
import shutil

import chess
import numpy as np
import pytest
import safetensors.numpy
from support import FIXTURES, newest

from tdleaf.agents.networks import parameters_of
from tdleaf.agents.schedule import Tuned
from tdleaf.envs.chess.codec import pack_pieces, piece_codes, unpack
from tdleaf.errors import InputError
from tdleaf.runs import metrics
from tdleaf.runs.checkpoints import RunState, newest_checkpoint, write_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import read_description
from tdleaf.runs.first_checkpoint import resumed_checkpoint
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.players import find_player
from tdleaf.runs.start_positions import decode_start_positions
from tdleaf.runs.stored_status import stored_status
from tdleaf.system.files import kept_updates

WRONG_JSON = ['{"cut": [1, ', "[]", "null", '{"snapshots": 3, "settings": [], "format_version": 1}', "\0\0\0"]


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FIXTURES / "run-1", tmp_path / "log" / "old")


@pytest.mark.parametrize("name", ["run-1", "run-2"])
def test_the_parameters_of_each_format_stand_for_its_weights(name, caplog):
    run = RunFolder(FIXTURES / name)
    checkpoint = newest_checkpoint(run)
    rebuilt = parameters_of(read_description(run).config).weights(checkpoint.slots["main"]["average"])
    for tensor, expected in checkpoint.weights["main"].tensors.items():
        assert rebuilt.tensors[tensor] == pytest.approx(expected, abs=1e-5)
    assert {record["kind"] for record in metrics.read_metrics(run)} >= {"start", "progress", "rating"}
    assert stored_status(run).status.elo > 0
    assert caplog.text == ""


def test_run_format_1_opens_and_resumes_as_it_was(run, tmp_path, old):
    before, settings = run("status", "old", "--json").json, json.loads((old / "run.json").read_text())["settings"]
    assert (before["updates"], before["positions"], before["elo"]) == (22, 30_152, pytest.approx(591, abs=1))
    run("train", "old", "--positions", 5000, "--workers", 1)
    assert newest(tmp_path, "old").state.total.positions >= before["positions"] + 5000
    assert json.loads((old / "run.json").read_text())["settings"].items() >= settings.items()


def test_start_positions_of_format_1_keep_their_castling_rights():
    packed = pack_pieces(piece_codes(chess.Board()), 0)
    packed[-1] |= 0b1001 << 8
    (decoded,) = decode_start_positions(safetensors.numpy.save({"positions": np.array([packed])}))
    assert unpack(decoded).castling_xfen() == "Kq"


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match="run format 3"):
        read_description(RunFolder(tmp_path))


@pytest.mark.parametrize("text", WRONG_JSON)
def test_damaged_ratings_and_metrics_cost_a_warning_and_a_damaged_description_an_error(old, caplog, text):
    (old / "ratings.json").write_text(text)
    with open(old / "metrics-000001.jsonl", "a") as file:
        file.write(f'{text}\n{{"kind": "progress", "time": 1, "networks": 5}}\n')
    assert stored_status(RunFolder(old)).status.elo == pytest.approx(591, abs=1)
    assert find_player("old@latest", str(old.parent)).weights.shape.hidden == 2
    assert "Rebuilding it from the metrics" in caplog.text
    assert "damaged lines" in caplog.text
    (old / "run.json").write_text(text)
    with pytest.raises(InputError, match=r"run\.json"):
        stored_status(RunFolder(old))


@pytest.mark.parametrize("name", ["", "..", "../up", "/etc", "a/b", "a\\b", "a@b", "-x", "a\nb", "x" * 300])
def test_a_name_that_is_not_one_folders_is_refused(name):
    with pytest.raises(InputError, match="cannot name a run"):
        RunFolder.named(name, "log")


def test_thinning_keeps_the_newest_and_a_spread_of_history():
    kept = []
    for update in range(0, 100_000, 100):
        kept = sorted(kept_updates([*kept, update]))
    assert kept[-3:] == [99_700, 99_800, 99_900]
    assert kept[:2] == [0, 100]
    assert len(kept) < 25


def test_a_line_of_metrics_that_was_cut_short_loses_no_other(tmp_path):
    metrics.MetricsWriter(tmp_path).write("first", {})
    with open(tmp_path / "metrics-000001.jsonl", "a") as file:
        file.write('{"kind": "cu')
    metrics.MetricsWriter(tmp_path).write("second", {})
    assert [record["kind"] for record in metrics.read_metrics(RunFolder(tmp_path))] == ["first", "second"]


def test_old_metrics_are_thinned_but_keep_their_span_and_their_rare_kinds(tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "_SEGMENT_BYTES", 2000)
    monkeypatch.setattr(metrics, "_THINNED_BYTES", 2000)
    writer = metrics.MetricsWriter(tmp_path)
    for number in range(5000):
        writer.write("rare" if number % 1000 == 500 else "usual", {"number": number, "time": number})
    records = metrics.read_metrics(RunFolder(tmp_path))
    numbers = [record["number"] for record in records]
    assert (numbers[0], numbers[-1], sum(record["kind"] == "rare" for record in records)) == (0, 4999, 5)
    assert numbers == sorted(set(numbers))
    assert max(np.diff(numbers)) < 600
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 25_000


@pytest.mark.parametrize(("changed_at", "rate"), [(30, None), (29, 0.5)])
def test_a_setting_that_the_user_has_changed_overrules_tuning_until_the_next_checkpoint(old, changed_at, rate):
    """So that a ps which dies before that checkpoint does not bring the tuned value back."""
    run = RunFolder(old)
    state = RunState(counters={"main": Counters(updates=30)}, tuned={"main": Tuned(learning_rate=0.5, nodes=9)})
    write_checkpoint(old, dataclasses.replace(newest_checkpoint(run), state=state))
    description = dataclasses.replace(read_description(run), changed_at={"learning_rate": changed_at})
    assert resumed_checkpoint(run, description).state.tuned == {"main": Tuned(learning_rate=rate, nodes=9)}
