import math

import numpy as np
import pytest
from support import INPUTS

from tdleaf.config.settings import Config, split_settings
from tdleaf.config.settings_file import read_settings, settings_text
from tdleaf.errors import InputError


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"learnig_rate": 1}, "Did you mean 'learning_rate'"),
        ({"hidden": "wide"}, "whole number"),
        ({"hidden": True}, "whole number"),
        ({"td_lambda": math.nan}, "from 0 to 1"),
        ({"learning_rate": math.inf}, "learning_rate must be"),
        ({"rule": "tdleaf"}, "Did you mean 'td_leaf'"),
        ({"nodes": 5, "depth": 5}, "Keep one"),
        ({"networks": [{"hidden": 8}]}, "cannot have its own"),
        ({"networks": [{"name": "../x"}]}, "cannot be named"),
    ],
)
def test_wrong_settings(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        Config(**split_settings(settings)[0])


def test_settings_survive_being_written(tmp_path):
    settings = {
        "runs_dir": 'a"\\n\x7f♞😀',
        "learning_rate": 1e-5,
        "minutes": math.inf,
        "tuning": False,
        "networks": ({"name": "a", "nodes": 5},),
    }
    (tmp_path / "s.toml").write_text(settings_text(settings))
    assert read_settings(str(tmp_path / "s.toml")) == settings


def test_utf_8_is_never_taken_for_another_encoding():
    assert read_settings(str(INPUTS / "chinese.toml"))["runs_dir"] == "抖幻缆拣抖幻缆拣抖"


def test_what_only_looks_different_is_converted(tmp_path):
    config = Config(hidden=np.int64(8), td_lambda=1, batch_size=1e3, start_positions=tmp_path)
    assert [type(getattr(config, name)) for name in ("hidden", "td_lambda", "batch_size", "start_positions")] == [
        int,
        float,
        int,
        str,
    ]


def test_a_run_stored_without_a_setting_keeps_the_value_that_it_was_trained_with():
    stored = Config.from_stored({})
    assert (stored.architecture, stored.td_lambda, stored.mirror) == ("two-view-screlu", 0.7, True)
    assert (stored.samples_per_position, stored.batch_size, stored.average_updates) == (None, None, 500)


@pytest.mark.parametrize("name", ["windows-path.toml", "windows-folder.toml"])
def test_a_windows_path_in_double_quotes_is_refused_with_the_cure(name):
    with pytest.raises(InputError, match=r"backslash.*single quotes"):
        read_settings(str(INPUTS / name))


@pytest.mark.parametrize(("arguments", "settings"), [((), {"exploration": 0.1}), (("chess", 1, 2) * 30, {})])
def test_a_wrong_call_of_config_is_a_tdleaf_error(arguments, settings):
    with pytest.raises(InputError):
        Config(*arguments, **settings)
