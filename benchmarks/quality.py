"""WER, speaker similarity and predicted MOS of conversions between speakers. It only reports.

    pip install distillmos jiwer librosa resemblyzer torch transformers "setuptools<81"
    python benchmarks/quality.py SPEAKERS [--pair SOURCE TARGET]... [--paired] [--train-seconds S] [--json]

SPEAKERS/NAME/train trains the voice of NAME, and SPEAKERS/NAME/test is converted and compared. By default each speaker
is converted to the next. The `rtvc` on the PATH does the work, so this script can run in an environment of its own.

wer                 % of words on which openai/whisper-base transcribes the conversion differently from the source
target_similarity   cosine of the Resemblyzer embeddings of the conversions and of the target's test recordings
source_similarity   the same against the source's recordings; lower is better
mos, target_mos     Distill-MOS, from 1 to 5, of the conversions and of the target's test recordings
"""

import argparse
import contextlib
import glob
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

warnings.simplefilter("ignore")

import librosa
import numpy as np
import soundfile

SAMPLE_RATE = 16_000
SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3"}
MAX_CLIP_SECONDS = 30  # Whisper's input length


def list_recordings(directory):
    return sorted(path for path in directory.glob("*") if path.suffix.lower() in SUFFIXES)


def read_clips(paths):
    clips = (librosa.load(path, sr=SAMPLE_RATE, duration=MAX_CLIP_SECONDS)[0] for path in paths)
    return [0.9 * librosa.util.normalize(clip) for clip in clips]


class Scorer:
    def __init__(self, language):
        import distillmos
        import resemblyzer
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._language = language
        self._processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-base")
        self._recognizer = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-base")
        self._speaker_encoder, self._preprocess = (
            resemblyzer.VoiceEncoder("cpu", verbose=False),
            resemblyzer.preprocess_wav,
        )
        with contextlib.redirect_stdout(sys.stderr):  # it announces its weights
            self._mos_model = distillmos.ConvTransformerSQAModel().eval()

    def transcribe_clip(self, clip):
        inputs = self._processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        token_limit = 10 + 8 * len(clip) // SAMPLE_RATE  # bounds a transcript that repeats itself
        tokens = self._recognizer.generate(
            inputs, language=self._language, task="transcribe", max_new_tokens=token_limit
        )
        return self._processor.tokenizer.basic_normalize(
            self._processor.decode(tokens[0], skip_special_tokens=True)
        ).strip()

    def compute_wer(self, source_clips, converted_clips):
        import jiwer

        references, hypotheses = (list(map(self.transcribe_clip, clips)) for clips in (source_clips, converted_clips))
        return 100 * jiwer.wer(references, hypotheses)

    def compute_embedding(self, clips):
        return self._speaker_encoder.embed_speaker([self._preprocess(clip) for clip in clips])

    def predict_mos(self, clips):
        import torch

        with torch.inference_mode():
            return np.mean([self._mos_model(torch.from_numpy(clip)[None]).item() for clip in clips])


def write_training_prefix(paths, seconds, output_path):
    sample_rate = librosa.get_samplerate(paths[0])
    samples = np.concatenate([librosa.effects.trim(librosa.load(path, sr=sample_rate)[0])[0] for path in paths])
    soundfile.write(output_path, samples[: round(seconds * sample_rate)], sample_rate)
    return output_path


def run_rtvc(*arguments):
    if status := subprocess.run(["rtvc", *arguments], stdout=subprocess.DEVNULL, check=False).returncode:
        sys.exit(status)


def score_pair(args, scorer, source, target):
    source_paths, target_paths = (
        list_recordings(args.speakers / name / "test")[: args.max_utterances] for name in (source, target)
    )
    with tempfile.TemporaryDirectory() as name:
        directory, training_path = Path(name), args.speakers / target / "train"
        if args.train_seconds:
            training_path = write_training_prefix(
                list_recordings(training_path), args.train_seconds, directory / "train.wav"
            )
        source_flags = ["--source", args.speakers / source / "train"] if args.paired else []
        run_rtvc("train", "--target", training_path, *source_flags, "--out", directory / "voice.rtvc")
        run_rtvc(
            "convert",
            *source_paths,
            "--voice",
            directory / "voice.rtvc",
            "--out",
            directory / "converted",
            *shlex.split(args.convert_flags),
        )
        converted_clips = read_clips(
            next((directory / "converted").rglob(f"{glob.escape(path.stem)}.*")) for path in source_paths
        )
    source_clips, target_clips = read_clips(source_paths), read_clips(target_paths)
    embedding = scorer.compute_embedding(converted_clips)
    return {
        "wer": scorer.compute_wer(source_clips, converted_clips),
        "target_similarity": embedding @ scorer.compute_embedding(target_clips),
        "source_similarity": embedding @ scorer.compute_embedding(source_clips),
        "mos": scorer.predict_mos(converted_clips),
        "target_mos": scorer.predict_mos(target_clips),
    }


def print_row(label, scores, *, as_json):
    scores = {name: round(float(value), 3) for name, value in scores.items()}
    text = f"{label:28}" + "  ".join(f"{name} {value:<6g}" for name, value in scores.items())
    print(json.dumps({"pair": label} | scores) if as_json else text, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speakers", type=Path)
    parser.add_argument("--pair", nargs=2, action="append", metavar=("SOURCE", "TARGET"))
    training = parser.add_mutually_exclusive_group()
    training.add_argument(
        "--paired", action="store_true", help="train on both speakers' readings of the same sentences"
    )
    training.add_argument("--train-seconds", type=float, metavar="S", help="train on only this much of the target")
    parser.add_argument("--max-utterances", type=int, metavar="N", help="score only the first N of each speaker")
    parser.add_argument("--convert-flags", default="", metavar="FLAGS", help='such as "--latency low"')
    parser.add_argument("--language", default="en")
    parser.add_argument("--json", action="store_true", help="one object for each pair, then one of means")
    args = parser.parse_args()
    names = [path.parent.name for path in sorted(args.speakers.glob("*/test")) if path.with_name("train").is_dir()]
    if not args.pair and len(names) < 2:
        parser.error(f"{args.speakers} needs two speakers with train and test directories")
    pairs = args.pair or list(zip(names, names[1:] + names[:1], strict=True))
    for name in {name for pair in pairs for name in pair}:
        if not list_recordings(args.speakers / name / "test"):
            parser.error(f"{args.speakers / name / 'test'} holds no recordings")
    if not shutil.which("rtvc"):
        parser.error("rtvc is not on the PATH")
    scorer, rows = Scorer(args.language), []
    for source, target in pairs:
        rows.append(score_pair(args, scorer, source, target))
        print_row(f"{source} to {target}", rows[-1], as_json=args.json)
    print_row("mean", {name: np.mean([row[name] for row in rows]) for name in rows[0]}, as_json=args.json)


if __name__ == "__main__":
    main()
