"""Draws a profile with matplotlib."""

from pathlib import Path

import numpy as np

from rtvc.core.safe_write import write_atomically
from rtvc.profiling.report import ProfileReport
from rtvc.profiling.stage_timing import Timings

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def save_plot(path: Path, report: ProfileReport, timings: Timings) -> None:
    """Draw the latency budget as a waterfall and the stage times as box plots."""
    from matplotlib.figure import Figure

    figure = Figure((10, 4), layout="constrained")
    latency_axes, time_axes = figure.subplots(1, 2)
    latencies, stages = list(report.delays_ms.values()), timings.stages_us
    bars = latency_axes.barh(list(report.delays_ms), latencies, left=np.cumsum(latencies) - latencies)
    latency_axes.bar_label(bars, labels=[f" {latency:.1f}" for latency in latencies])
    latency_axes.set(title=f"Mouth to ear: {report.total_ms:.1f} ms", xlabel="ms", xlim=(0, 1.12 * sum(latencies)))
    time_axes.boxplot(list(stages.values()), tick_labels=list(stages), orientation="horizontal", whis=(1, 99), sym=".")
    time_axes.set(title=f"Time for a {report.frame_ms} ms frame", xlabel="µs (whiskers at p1 and p99)", xscale="log")
    latency_axes.invert_yaxis()
    time_axes.invert_yaxis()
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format=path.suffix[1:].lower())
