import numpy as np
import pytest

import rtvc
from rtvc.audio_io.reader import read_audio
from rtvc.core.paths import MODELS_DIRECTORY
from rtvc.training import dictionary_filling
from rtvc.training.dictionary_filling import FILLED_SIZE, remove_filled_exemplars
from tests.support.signals import RATE, measure_level_dbfs, measure_mcd


@pytest.fixture(scope="module")
def target_paths(speakers):
    return sorted((speakers / "slt/train").iterdir())


@pytest.fixture(scope="module")
def clip_voice(target_paths):
    return rtvc.train_voice(target_paths[0])


def test_filling_lowers_the_mcd_of_a_voice_from_one_sentence(clip_voice, target_paths, speakers, monkeypatch):
    paths = sorted((speakers / "bdl/more").iterdir())[:3]
    sentences = [(read_audio(path)[0], read_audio(speakers / "slt/more" / path.name)[0]) for path in paths]
    monkeypatch.setattr(dictionary_filling, "FILLED_SIZE", 0)
    filled_mcd, unfilled_mcd = (
        np.mean([measure_mcd(rtvc.convert(voice, x, RATE, sharpen=0, ambience=0), y) for x, y in sentences])
        for voice in (clip_voice, rtvc.train_voice(target_paths[0]))
    )
    assert filled_mcd < unfilled_mcd - 0.1


def test_recorded_exemplars_displace_filled_ones(clip_voice, target_paths):
    extended = rtvc.train_voice(target_paths[1:4], extend=clip_voice.save("clip.rtvc"))
    assert extended.exemplars.usable.sum() == clip_voice.exemplars.usable.sum() == FILLED_SIZE
    recorded = remove_filled_exemplars(extended).exemplars
    assert recorded.usable.sum() == pytest.approx(100 * extended.metadata.speech_seconds, abs=5)
    first_recorded = remove_filled_exemplars(clip_voice).exemplars
    np.testing.assert_array_equal(recorded.codes[: len(first_recorded.codes)], first_recorded.codes)


@pytest.mark.parametrize("options", [{"max_exemplars": 1000}, {"max_exemplars": 1000, "context": 5}])
def test_filling_respects_the_options(sample, options):
    voice = rtvc.train_voice((sample, RATE), **options)
    assert voice.exemplars.usable.sum() == 1000
    assert voice.supports_low_latency
    assert measure_level_dbfs(rtvc.convert(voice, sample, RATE)) == pytest.approx(measure_level_dbfs(sample), abs=4)


@pytest.mark.parametrize("path", sorted(MODELS_DIRECTORY.glob("*.rtvc")), ids=lambda path: path.stem)
def test_bundled_voices_have_only_recorded_exemplars(path):
    voice = rtvc.load_voice(path)
    assert voice.exemplars.usable.sum() == voice.metadata.exemplar_count > FILLED_SIZE
