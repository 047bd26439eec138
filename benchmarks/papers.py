"""Repeat the papers' protocol: 10 training, 10 development and 20 test sentences, with one shared alignment.

    python benchmarks/papers.py --speakers DIR [--pair SOURCE TARGET] [--json] [--sweeps IMAGE]

DIR/NAME/train holds 20 sentences and DIR/NAME/test another 20. Each pair runs on one thread. With --json, a line
for each pair is followed by a last line of means: {"mcd": {METHOD: dB}, "rtf": {METHOD: ratio}}.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import argparse
import json
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

warnings.filterwarnings("ignore", "pkg_resources")

import numpy as np
import protocol
from baselines import BASELINES, add_global_variance, compute_cepstra

from rtvc.settings.schema import PAPER_METHODS

PAIRS = [("bdl", "slt"), ("slt", "bdl"), ("SF1", "TF1"), ("SM1", "TM1")]
SWEEPS = {
    "exemplars (NMF-DFT)": ("nmf-dft", "max_exemplars", (500, 1000, 2000, 3000, 4000)),
    "compression (NMF-DFT-SC)": ("nmf-dft-sc", "compression", (0.2, 0.4, 0.6, 0.8, 1.0)),
    "window length (NMF-MEL-SC)": ("nmf-mel-sc", "context", (1, 3, 5, 9, 13)),
}


def run_baseline(convert, sentences, every_ms):
    start_time = time.process_time()
    converted = [convert(s.frames)[protocol.get_scored_frames(s, every_ms)] for s in sentences]
    seconds = sum(len(s.loud_mask) for s in sentences) * protocol.GRID.hop_ms / 1000
    return protocol.compute_mcd(converted, sentences, every_ms), (time.process_time() - start_time) / seconds


def run_pair(args, pair):
    all_training, test = (
        protocol.align_sentences(*(args.speakers / name / part for name in pair)) for part in ("train", "test")
    )
    training, development = all_training[: len(all_training) // 2], all_training[len(all_training) // 2 :]
    results, tuned = {"none": run_baseline(lambda frames: compute_cepstra(frames.source), test, args.every_ms)}, {}
    frames = [sentence.frames for sentence in training]
    for name, candidates in BASELINES.items():
        tuned[name], convert = min(
            candidates(frames), key=lambda candidate: run_baseline(candidate[1], development, 10)[0]
        )
        results[name] = run_baseline(convert, test, args.every_ms)
        if name == "ML-GMM":
            results["ML-GMM-GV"] = run_baseline(add_global_variance(convert, frames), test, args.every_ms)
    for method in (*PAPER_METHODS, "rtvc"):
        voice = protocol.train_on_alignment(
            all_training if method in ("nmf-mel-sc-rc", "rtvc") else training, method=method
        )
        results[method if method == "rtvc" else method.upper()] = protocol.measure_voice(voice, test, args.every_ms)
    results["rtvc-10"] = protocol.measure_voice(protocol.train_on_alignment(training), test, args.every_ms)
    sweeps = {
        title: [
            protocol.measure_voice(
                protocol.train_on_alignment(training, method=method, **{key: value}), development, 2 * args.every_ms
            )[0]
            for value in values
        ]
        for title, (method, key, values) in (SWEEPS if args.sweeps else {}).items()
    }
    scores = {
        name: {method: result[column] for method, result in results.items()}
        for column, name in enumerate(("mcd", "rtf"))
    }
    return {"pair": pair, "tuned": tuned, "sweeps": sweeps} | scores


def plot_sweeps(path, rows):
    from matplotlib.figure import Figure

    figure = Figure((10, 3), layout="constrained")
    for axes, (title, (_, _, values)) in zip(figure.subplots(1, 3), SWEEPS.items(), strict=True):
        axes.plot(values, np.mean([row["sweeps"][title] for row in rows], axis=0), "o-")
        axes.set(xlabel=title, ylabel="MCD, dB", xticks=values)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--speakers", type=Path, required=True, metavar="DIR")
    parser.add_argument("--pair", nargs=2, metavar=("SOURCE", "TARGET"))
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--sweeps", type=Path, metavar="IMAGE", help="also vary three settings, and plot the results")
    parser.add_argument("--every-ms", type=int, default=80, choices=(10, 20, 40, 80, 160), help="between scored frames")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="pairs to run at once")
    args = parser.parse_args()
    pairs, rows = [tuple(args.pair)] if args.pair else PAIRS, []
    with ProcessPoolExecutor(min(args.jobs, len(pairs))) as pool:
        for row in pool.map(run_pair, [args] * len(pairs), pairs):
            rows.append(row)
            print(json.dumps(row) if args.json else f"{' to '.join(row['pair'])}: {row['tuned']}", flush=True)
    if args.sweeps:
        plot_sweeps(args.sweeps, rows)
    means = {
        name: {m: float(f"{np.mean([row[name][m] for row in rows]):.4g}") for m in rows[0][name]}
        for name in ("mcd", "rtf")
    }
    table = (f"{method:15}{value:6.2f} dB   RTF {means['rtf'][method]:.3g}" for method, value in means["mcd"].items())
    print(json.dumps(means) if args.json else "\n".join(table))


if __name__ == "__main__":
    main()
