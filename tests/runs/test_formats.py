"""Stored runs: each format's fixture, and what damage costs."""

import dataclasses
import json
import shutil

import chess
import numpy as np
import pytest
import safetensors.numpy
from support import FIXTURES, newest

import tdleaf.ratings.ratings
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.schedule import Tuned
from tdleaf.envs.chess.codec import pack_pieces, piece_codes, unpack
from tdleaf.errors import InputError
from tdleaf.runs import checkpoints, metrics, old_formats
from tdleaf.runs.checkpoints import (
    RunState,
    newest_checkpoint,
    resumed_checkpoint,
    slots_of,
    stored_updates,
    write_checkpoint,
)
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.players import find_player
from tdleaf.runs.standing import stored_status
from tdleaf.runs.start_positions import decode_start_positions
from tdleaf.system.files import kept_updates

WRONG_JSON = ['{"cut": [1, ', "[]", "null", '{"snapshots": 3, "settings": [], "format_version": 1}', "\0\0\0"]


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FIXTURES / "run-1", tmp_path / "log" / "old")


RUNS = ["run-1", "run-2", "run-2-attack-states", "run-2-tictactoe", "run-3", "run-4"]


def assert_stands_for_its_weights(checkpoint, resumed):
    for tensor, expected in checkpoint.weights["main"].tensors.items():
        assert resumed.weights["main"].tensors[tensor] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", RUNS)
def test_each_format_resumes_with_the_same_values(name, caplog):
    run = RunFolder(FIXTURES / name)
    assert_stands_for_its_weights(newest_checkpoint(run), resumed_checkpoint(run, read_description(run)))
    assert {record["kind"] for record in metrics.read_metrics(run)} >= {"start", "progress", "rating"}
    assert stored_status(run).status.elo > 0
    assert caplog.text == ""


def train_with_blocks(monkeypatch, config, change):
    usual = parameters_of(config)
    architecture = dataclasses.replace(usual.architecture, blocks=lambda *of: change(usual.architecture.blocks(*of)))
    monkeypatch.setattr(checkpoints, "parameters_of", lambda _: dataclasses.replace(usual, architecture=architecture))


def at_the_rates_of_format_2(blocks):
    rates = {"input.own": 0.5, "input.region": 1, "input.plane": 1, "output.own": 1, "output.buckets": 1}
    rates |= {"pattern.own": 3, "pattern.buckets": 3}
    return [dataclasses.replace(block, rate_factor=rates.get(block.name, block.rate_factor)) for block in blocks]


@pytest.mark.parametrize("name", RUNS[:4])
def test_at_its_own_rates_the_ps_gets_the_very_vectors_of_an_old_checkpoint(name, monkeypatch):
    run = RunFolder(FIXTURES / name)
    if (config := read_description(run).config).game == "chess":
        train_with_blocks(monkeypatch, config, at_the_rates_of_format_2)
    stored = safetensors.numpy.load(run.read(f"checkpoints/{stored_updates(run)[-1]}/optimizer.state"))
    for slot, flat in slots_of(newest_checkpoint(run), config)["main"].items():
        np.testing.assert_allclose(flat, stored[f"main/{slot}"], rtol=1e-6, atol=1e-30)


@pytest.mark.parametrize("name", ["run-2-attack-states", "run-3"])
def test_a_checkpoint_keeps_its_meaning_when_the_blocks_change_their_order_and_rates(name, monkeypatch):
    run = RunFolder(FIXTURES / name)
    description = read_description(run)

    def reversed_and_doubled(blocks):
        return [dataclasses.replace(block, rate_factor=2 * block.rate_factor) for block in reversed(blocks)]

    train_with_blocks(monkeypatch, description.config, reversed_and_doubled)
    assert_stands_for_its_weights(newest_checkpoint(run), resumed_checkpoint(run, description))


@pytest.mark.parametrize("name", ["run-2-attack-states", "run-2-tictactoe"])
def test_a_run_of_format_2_trains_on_from_where_it_was(run, tmp_path, name):
    shutil.copytree(FIXTURES / name, tmp_path / "log" / "r")
    before = newest(tmp_path)
    run(
        "train",
        "r",
        "--positions",
        3000,
        "--workers",
        1,
        "--learning_rate",
        1e-12,
        "--testers",
        0,
        "--batch_size",
        64,
        "--average_updates",
        10**9,
    )
    after = newest(tmp_path)
    assert after.state.total.updates > before.state.total.updates
    for block, values in before.slots["main"]["parameters"].items():
        np.testing.assert_allclose(after.slots["main"]["parameters"][block], values, atol=1e-6)


def test_run_format_1_opens_and_resumes_as_it_was(run, tmp_path, old):
    before, settings = run("status", "old", "--json").json, json.loads((old / "run.json").read_text())["settings"]
    assert (before["updates"], before["positions"]) == (22, 30_152)
    assert before["elo_low"] < 591 < before["elo_high"]  # 1.0.0 fitted 591 to these 20 games
    run("train", "old", "--positions", 5000, "--workers", 1)
    games = [json.loads((each / "ratings.json").read_text())["results"] for each in (FIXTURES / "run-1", old)]
    assert games[1][: len(games[0])] == games[0]
    assert newest(tmp_path, "old").state.total.positions >= before["positions"] + 5000
    assert json.loads((old / "run.json").read_text())["settings"].items() >= old_formats.settings(settings).items()


def test_old_games_against_reference_count_for_a_snapshot_that_had_no_rating(old):
    ratings = json.loads((old / "ratings.json").read_text())
    ratings["snapshots"]["main@22"]["reference_pairs"] = {"1000": [0, 0, 8, 0, 0]}
    (old / "ratings.json").write_text(json.dumps(ratings | {"results": []}))
    assert stored_status(RunFolder(old)).status.rating == pytest.approx(0, abs=30)


def test_an_old_fork_of_the_bundled_network_keeps_its_rating_when_another_is_bundled(old, monkeypatch):
    monkeypatch.setitem(tdleaf.ratings.ratings._CHESS, "default", (300, 20))
    ratings = json.loads((old / "ratings.json").read_text())
    level = {"first": "main@22", "second": "default", "lead": {"elo": 0, "elo_low": 0, "elo_high": 0}}
    (old / "ratings.json").write_text(json.dumps(ratings | {"results": [], "estimates": [level]}))
    assert stored_status(RunFolder(old)).status.rating == pytest.approx(95, abs=5)


def test_start_positions_of_format_1_keep_their_castling_rights():
    packed = pack_pieces(piece_codes(chess.Board()), 0)
    packed[-1] |= 0b1001 << 8
    (decoded,) = decode_start_positions(safetensors.numpy.save({"positions": np.array([packed])}))
    assert unpack(decoded).castling_xfen() == "Kq"


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 5}))
    with pytest.raises(InputError, match="run format 5"):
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


@pytest.mark.parametrize(
    "clock",
    [lambda at: at, lambda at: at + 2e7 * (at > 2000), lambda at: 1e12 if at == 9 else at],
    ids=["steady", "pause", "wrong"],
)
def test_old_metrics_are_thinned_but_keep_their_span_and_their_rare_kinds(tmp_path, monkeypatch, clock):
    monkeypatch.setattr(metrics, "_SEGMENT_BYTES", 2000)
    monkeypatch.setattr(metrics, "_THINNED_BYTES", 2000)
    writer = metrics.MetricsWriter(tmp_path)
    for number in range(5000):
        writer.write(
            "rare" if number % 1000 == 500 else "usual",
            {"number": number, "time": clock(number), "core_seconds": number},
        )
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


def test_a_launchs_records_are_followed_whatever_the_clock_says(tmp_path):
    metrics.MetricsWriter(tmp_path).write("earlier", {"time": 1e12})
    tail, writer = metrics.MetricsTail(RunFolder(tmp_path), "caller-1"), metrics.MetricsWriter(tmp_path)
    assert list(tail.read()) == []
    writer.write("start", metrics.StartRecord(updates=0, caller="caller-1"))
    writer.write("later", {"time": 0})
    assert [[record["kind"] for record in tail.read()] for _ in range(2)] == [["start", "later"], []]


def test_a_run_means_its_latest_network_unless_an_earlier_one_is_clearly_stronger(old, caplog):
    run, state = RunFolder(old), RunState(counters={"main": Counters(updates=23)})
    write_checkpoint(old, dataclasses.replace(newest_checkpoint(run), state=state))
    assert find_player(str(old), "").weights.source.endswith("main@23")
    assert caplog.text == ""
    ratings = json.loads((old / "ratings.json").read_text())
    (old / "ratings.json").write_text(json.dumps(ratings | {"best": {"main": "main@3"}}))
    shutil.copy(old / "snapshots" / "main-3.safetensors", old / "best")
    assert find_player(str(old), "").weights.source.endswith("main@3")
    assert "older than its latest" in caplog.text
