import contextlib
import math
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rtvc.audio_io.formats import OUTPUT_FORMATS
from rtvc.core.errors import RtvcError
from rtvc.settings.config_file import read_config
from rtvc.settings.schema import FileConversionOptions, FormatName, Settings, TrainingOptions

OPTION_CLASSES = Settings, FileConversionOptions, TrainingOptions
ALL_SETTINGS = [(cls, name) for cls in OPTION_CLASSES for name in cls.describe_settings()]
ANY_VALUE = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(), st.lists)


def create_valid_values(constraints):
    if constraints.choices:
        values = st.sampled_from(constraints.choices)
    elif constraints.kind in ("integer", "number"):
        values = (st.integers if constraints.kind == "integer" else st.floats)(constraints.minimum, constraints.maximum)
    elif constraints.kind == "boolean":
        values = st.booleans()
    else:
        values = st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1).filter(lambda x: x != "c.yaml")
    return st.none() | values if constraints.nullable else values


VALID_SETTINGS = st.fixed_dictionaries(
    {}, optional={name: create_valid_values(info.constraints) for name, info in Settings.describe_settings().items()}
)


@given(VALID_SETTINGS)
def test_valid_settings_survive_a_config_file(values):
    Path("c.yaml").write_text(yaml.safe_dump(values))
    assert read_config(Path("c.yaml")) == values
    assert Settings().replace_validated(values).to_dict() == Settings().to_dict() | values


@given(st.sampled_from(ALL_SETTINGS), ANY_VALUE)
def test_any_value_is_stored_within_its_limits_or_refused_by_name(setting, value):
    cls, name = setting
    try:
        actual = getattr(cls().replace_validated({name: value}), name)
    except RtvcError as error:
        assert str(error).startswith(f"'{name}' is ")
        assert str(error).splitlines() == [str(error)]
    else:
        assert actual is None or not isinstance(actual, list | bytes)
        if name in cls.get_limits() and actual is not None:
            assert cls.get_limits()[name][0] <= actual <= cls.get_limits()[name][1]


@given(st.lists(st.sampled_from([*":-[]{}&*!|>'\"#?\t\n \\%\x00é", "pitch", "gate", "voice", "1", "a", ": ", "---"])))
def test_any_config_text_is_read_or_refused(tokens):
    Path("c.yaml").write_text("".join(tokens), "utf-8")
    with contextlib.suppress(RtvcError):
        assert read_config(Path("c.yaml")).keys() <= {"pitch", "gate", "voice"}


@pytest.mark.parametrize("cls", OPTION_CLASSES)
def test_defaults_are_valid(cls):
    assert cls().replace_validated(cls().to_dict()) == cls()


@pytest.mark.parametrize("value", [24.01, -25, math.nan, math.inf, True, "2", None, np.zeros(2)], ids=repr)
def test_invalid_numbers_are_refused(value):
    with pytest.raises(RtvcError, match="'pitch' is .*, but must be a number from -24 to 24"):
        Settings().replace_validated({"pitch": value})


def test_numpy_scalars_and_paths_become_builtin_values():
    values = {"gate": np.False_, "pitch": np.float32(2), "input_channel": np.int64(2), "voice": Path("a"), "input": 3}
    actual = Settings().replace_validated(values)
    assert [repr(getattr(actual, name)) for name in values] == ["False", "2.0", "2", "'a'", "'3'"]


def test_every_format_name_has_an_encoder():
    assert set(get_args(FormatName)) == {"same", *OUTPUT_FORMATS}
