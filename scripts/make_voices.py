"""Make the bundled voices and the demo's sample from Piper's text-to-speech voices.

    python scripts/make_voices.py --work DIRECTORY [NAME ...]

The synthesised sentences are cached in DIRECTORY, since Piper's output is not deterministic.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtvc.audio_io.reader import read_audio
from rtvc.audio_io.writer import write_audio
from rtvc.core.paths import MODELS_DIRECTORY, SAMPLE_PATH, SENTENCES_PATH
from rtvc.training.trainer import train_voice


class _Source(NamedTuple):
    model: str
    description: str
    dataset: str = "LibriVox recordings"
    speed: float = 1.0  # of playback, which scales the F0 and the formants together


_REPOSITORY = "rhasspy/piper-voices"
_VOICES = {
    "ljspeech": _Source("en_US-ljspeech-medium", "American woman", "the LJ Speech dataset"),
    "john": _Source("en_US-john-medium", "American man"),
    "cori": _Source("en_GB-cori-high", "British woman"),
    "kristin": _Source("en_US-kristin-medium", "American woman with a lower voice"),
    "norman": _Source("en_US-norman-medium", "American man with a deeper voice"),
    "pip": _Source("en_US-john-medium", "A light, youthful voice that is nobody's", speed=1.28),
}
_SAMPLE_TEXT = "This is how I sound before the change. Listen again, and the same words come out in another voice."
_MAX_EXEMPLARS = 15_500  # keeps a voice, with its encoder, under 8 MB


def synthesize_missing_files(model: str, texts: dict[Path, str]) -> None:
    from huggingface_hub import hf_hub_download
    from piper_tts import PiperVoice

    if missing := {path: text for path, text in texts.items() if not path.exists()}:
        stem = f"en/{model.replace('-', '/')}/{model}"
        voice = PiperVoice.load(*(hf_hub_download(_REPOSITORY, stem + suffix) for suffix in (".onnx", ".onnx.json")))
        rate = voice.config.sample_rate
        for path, text in missing.items():
            sentences = (np.pad(0.6 * chunk.audio_float_array, rate // 8) for chunk in voice.synthesize(text))
            write_audio(path, sentences, sample_rate=rate)


def make_voice(name: str, work_directory: Path) -> None:
    source, sentences = _VOICES[name], SENTENCES_PATH.read_text().splitlines()
    texts = {work_directory / source.model / f"{number:03}.wav": text for number, text in enumerate(sentences)}
    synthesize_missing_files(source.model, texts)
    recordings = [(samples, round(rate * source.speed)) for samples, rate in map(read_audio, texts)]
    about = (
        f"{source.description}. Made from Piper's {source.model}, "
        f"which Bryce Beattie trained on {source.dataset} (public domain)."
    )
    train_voice(recordings, about=about, max_exemplars=_MAX_EXEMPLARS).save(MODELS_DIRECTORY / f"{name}.rtvc")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", choices=_VOICES, metavar="NAME", help="default: every voice")
    parser.add_argument("--work", type=Path, required=True)
    args = parser.parse_args()
    synthesize_missing_files(_VOICES["john"].model, {SAMPLE_PATH: _SAMPLE_TEXT})
    for name in args.names or _VOICES:
        make_voice(name, args.work)


if __name__ == "__main__":
    main()
