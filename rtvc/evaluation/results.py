"""The result of an evaluation. Its fields are the keys of `rtvc eval --json`."""

from typing import Any

import msgspec

type Interval = tuple[float, float]


class Scores(msgspec.Struct, frozen=True):
    mcd_db: float
    correlation: float
    pitch_error_cents: int | None  # None if no frame is voiced on both sides


class Intervals(msgspec.Struct, frozen=True):
    """95% bootstrap percentile intervals over utterances. None with fewer than two utterances."""

    mcd_db: Interval | None
    correlation: Interval | None
    pitch_error_cents: Interval | None


class VoiceResult(msgspec.Struct, frozen=True):
    name: str
    sha256: str | None  # of its file; None for a Voice object
    metadata: dict[str, Any]  # with how it was trained
    solver: dict[str, Any]  # as used in this evaluation
    scores: Scores
    intervals: Intervals
    difference_intervals: Intervals | None  # of its scores less the first voice's; None for the first
    training_utterances: list[str] | None  # the utterances that trained it; None if it has no fingerprints


class UtteranceResult(msgspec.Struct, frozen=True):
    name: str
    source: str
    target: str
    frame_count: int  # scored frames
    converted: list[Scores]  # for each voice
    unconverted: Scores


class Evaluation(msgspec.Struct, frozen=True):
    sentences: int
    converted: Scores  # of the first voice
    unconverted: Scores
    unconverted_intervals: Intervals
    voices: list[VoiceResult]
    utterances: list[UtteranceResult]
    settings: dict[str, Any]
    version: str

    def to_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)


HEADINGS = ("MCD, dB", "correlation", "pitch error, cents")


def format_scores(scores: Scores, intervals: Intervals | None = None) -> list[str]:
    """Return one table cell for each of HEADINGS."""
    values = msgspec.structs.astuple(scores)
    bounds = msgspec.structs.astuple(intervals) if intervals else (None,) * len(values)
    return [
        "n/a" if value is None else f"{value:g}" + (f" ({bound[0]:g} to {bound[1]:g})" if bound else "")
        for value, bound in zip(values, bounds, strict=True)
    ]


def format_summary_rows(evaluation: Evaluation) -> list[list[str]]:
    """Return a labelled row for each voice, for the unconverted source, and for each difference between voices."""
    voices = evaluation.voices
    rows = [
        [voice.name if len(voices) > 1 else "converted", *format_scores(voice.scores, voice.intervals)]
        for voice in voices
    ]
    rows.append(["unconverted", *format_scores(evaluation.unconverted, evaluation.unconverted_intervals)])
    for voice in voices[1:]:
        if voice.difference_intervals and voice.difference_intervals.mcd_db:
            bounds = msgspec.structs.astuple(voice.difference_intervals)
            cells = [f"({bound[0]:+g} to {bound[1]:+g})" if bound else "n/a" for bound in bounds]
            rows.append([f"{voice.name} minus {voices[0].name}", *cells])
    return rows


def format_utterance_rows(evaluation: Evaluation, utterance: UtteranceResult) -> list[list[str]]:
    labels = [*(voice.name for voice in evaluation.voices), "unconverted"]
    all_scores = [*utterance.converted, utterance.unconverted]
    return [[label, *format_scores(scores)] for label, scores in zip(labels, all_scores, strict=True)]
