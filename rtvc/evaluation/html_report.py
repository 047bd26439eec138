"""The report: one self-contained HTML file, with audio players and plots."""

import base64
import io
import json
from html import escape

import av
import numpy as np
from matplotlib.figure import Figure

from rtvc.core.array_types import Floats
from rtvc.core.text import make_printable
from rtvc.evaluation.comparison import UtteranceAudio
from rtvc.evaluation.results import HEADINGS, Evaluation, format_summary_rows, format_utterance_rows

_MAX_PLOTTED_HZ = 12_000
_STYLE = """:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem } img, audio { width: 100% }
td, th { padding: .2rem 1.2rem .2rem 0; text-align: left } pre { white-space: pre-wrap }
.players { display: grid; grid-template-columns: repeat(auto-fit, minmax(14rem, 1fr)); gap: 1rem; margin: 1rem 0 }"""


def _escape_text(text: str) -> str:
    return escape(make_printable(text))


def _encode_data_url(media_type: str, buffer: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _render_player(label: str, samples: Floats, sample_rate: int) -> str:
    with av.open(buffer := io.BytesIO(), "w", format="flac") as container:
        stream = container.add_stream("flac", rate=sample_rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.rint(32767 * samples.clip(-1, 1)).astype(np.int16)[None], layout="mono")
        frame.sample_rate = sample_rate
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return (
        f'<label>{_escape_text(label)}<audio controls src="{_encode_data_url("audio/flac", buffer)}"></audio></label>'
    )


def _render_plot(audio: UtteranceAudio) -> str:
    """Plot the spectrograms and the activations of the first voice's conversion."""
    trace, rate, figure = audio.traces[0], audio.sample_rate, Figure((9.6, 7), layout="constrained")
    signals = {"source": audio.source, "converted": trace.samples, "target": audio.target}
    *spectrogram_axes, activation_axes = figure.subplots(4, sharex=True)
    for axes, (label, samples) in zip(spectrogram_axes, signals.items(), strict=True):
        size = rate // 40
        dither = 1e-7 * np.cos(np.arange(len(samples) + size) ** 2)  # avoids log(0)
        padded = np.pad(samples / (samples.std() + 1e-9), (0, size)) + dither
        axes.specgram(padded, NFFT=size, Fs=rate, noverlap=size * 4 // 5, vmin=-90, vmax=-15, cmap="magma")
        axes.set(ylabel=f"{label}, Hz", ylim=(0, min(rate / 2, _MAX_PLOTTED_HZ)))
    fractions = trace.activations / (trace.activations.sum(axis=1, keepdims=True) + 1e-20)
    times = trace.times.repeat(fractions.shape[1])
    activation_axes.scatter(times, trace.exemplar_indices.ravel(), 12 * fractions.ravel(), linewidths=0)
    activation_axes.set(ylabel="active exemplars", xlabel="seconds", xlim=(0, max(map(len, signals.values())) / rate))
    figure.savefig(buffer := io.BytesIO(), format="jpeg")
    return f'<img alt="Spectrograms and activations" src="{_encode_data_url("image/jpeg", buffer)}">'


def _render_table(rows: list[list[str]]) -> str:
    lines = ["<th>" + "".join(f"<th>{heading}" for heading in HEADINGS)]
    lines += [f"<th>{_escape_text(label)}" + "".join(f"<td>{cell}" for cell in cells) for label, *cells in rows]
    return f"<table><tr>{'<tr>'.join(lines)}</table>"


def render_report(evaluation: Evaluation, audio: list[UtteranceAudio]) -> str:
    """`audio` belongs to the first utterances. The others get only their scores."""
    names = [voice.name for voice in evaluation.voices]
    title = _escape_text(", ".join(names))
    provenance = {key: value for key, value in evaluation.to_dict().items() if key in ("version", "settings", "voices")}
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>rtvc: {title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        f"<p>Over {evaluation.sentences} utterances, with 95% confidence intervals.</p>",
        _render_table(format_summary_rows(evaluation)),
        *(
            f"<p>{len(voice.training_utterances)} of them trained {_escape_text(voice.name)}.</p>"
            for voice in evaluation.voices
            if voice.training_utterances
        ),
        "<details><summary>Voices and settings</summary>",
        f"<pre>{escape(json.dumps(provenance, indent=2))}</pre></details>",
    ]
    for index, utterance in enumerate(evaluation.utterances):
        parts += [
            f"<h2>{_escape_text(utterance.name)}</h2>",
            _render_table(format_utterance_rows(evaluation, utterance)),
        ]
        for item in audio[index : index + 1]:
            conversions = zip(names, (trace.samples for trace in item.traces), strict=True)
            signals = [("source", item.source), *conversions, ("target", item.target)]
            players = "".join(_render_player(label, samples, item.sample_rate) for label, samples in signals)
            parts += [f'<div class="players">{players}</div>', _render_plot(item)]
    return "\n".join(parts)
