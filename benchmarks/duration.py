"""Predicted MOS and speaker similarity against the duration of a voice's training speech. It only reports.

    python benchmarks/duration.py SPEAKERS --pair SOURCE TARGET [--pair SOURCE TARGET]... [--image PATH]

The directories, the models and the scores are those of quality.py. The image needs matplotlib.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from quality import Scorer, list_recordings, print_row, read_clips, run_rtvc, write_training_prefix

DURATIONS = {"3 s": 3, "10 s": 10, "30 s": 30, "1 min": 60, "all": None}
TITLES = {"mos": "Distill-MOS", "target_similarity": "Speaker similarity"}


def convert_with_prefix(source_directory, training_directory, seconds):
    """Return the converted clips of a voice trained on the first `seconds`, or on everything if that is None."""
    with tempfile.TemporaryDirectory() as name:
        directory, training_path = Path(name), training_directory
        if seconds:
            training_path = write_training_prefix(list_recordings(training_directory), seconds, directory / "train.wav")
        run_rtvc("train", "--target", training_path, "--out", directory / "voice.rtvc")
        run_rtvc("convert", source_directory, "--voice", directory / "voice.rtvc", "--out", directory / "converted")
        return read_clips(list_recordings(directory / "converted"))


def plot_scores(path, rows):
    from matplotlib.figure import Figure

    figure = Figure((7, 2.4), dpi=90, layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, 2), TITLES.items(), strict=True):
        axes.plot(list(DURATIONS), [row[name] for row in rows], "o-")
        axes.set(xlabel="Training speech", title=title)
        axes.grid(alpha=0.3)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speakers", type=Path)
    parser.add_argument("--pair", nargs=2, action="append", required=True, metavar=("SOURCE", "TARGET"))
    parser.add_argument("--image", type=Path, metavar="PATH")
    args = parser.parse_args()
    scorer, rows = Scorer("en"), []
    target_embeddings = {
        target: scorer.compute_embedding(read_clips(list_recordings(args.speakers / target / "test")))
        for _, target in args.pair
    }
    for label, seconds in DURATIONS.items():
        scores = []
        for source, target in args.pair:
            clips = convert_with_prefix(args.speakers / source / "test", args.speakers / target / "train", seconds)
            scores.append((scorer.predict_mos(clips), scorer.compute_embedding(clips) @ target_embeddings[target]))
        rows.append(dict(zip(TITLES, np.mean(scores, axis=0), strict=True)))
        print_row(label, rows[-1], as_json=False)
    if args.image:
        plot_scores(args.image, rows)


if __name__ == "__main__":
    main()
