"""A conversion together with its intermediate frames."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from rtvc.conversion.converter import Converter, validate_samples
from rtvc.conversion.frame_block import FrameBlock
from rtvc.core.array_types import Doubles, Floats, Ints
from rtvc.core.errors import RtvcError
from rtvc.core.validation import validate_value
from rtvc.voice.model import Voice


class ConversionTrace(NamedTuple):
    samples: Floats  # what `convert` returns
    times: Doubles  # (frames,): seconds into the input
    source_f0: Floats  # (frames,) in Hz; 0 is unvoiced
    f0: Floats  # (frames,): of the output
    envelopes: Floats  # (frames, bins): the output's natural-log magnitudes, one bin every 31.25 Hz
    exemplar_indices: Ints  # (frames, slots): rows of the voice's dictionaries
    activations: Floats  # (frames, slots): their NMF weights, largest first


def trace_conversion(
    voice: Voice | str | Path, samples: ArrayLike, sample_rate: int, *, max_activations: int = 64, **options: Any
) -> ConversionTrace:
    """Like `convert`, but also return every frame's F0, envelope and `max_activations` largest activations."""

    def record_block(block: FrameBlock) -> None:
        rows, weights = block.activations.rows, block.activations.weights
        order = np.argsort(-weights, axis=1, kind="stable")[:, :slot_count]
        top_rows, top_weights = np.take_along_axis(rows, order, axis=1), np.take_along_axis(weights, order, axis=1)
        blocks.append((block.analysis.f0.copy(), block.f0.copy(), block.envelopes.copy(), top_rows, top_weights))

    slot_count = validate_value("max_activations", max_activations, Annotated[int, Meta(ge=1)])
    blocks: list[tuple[Any, ...]] = []
    converter, input_samples = Converter(voice, sample_rate, **options), validate_samples("samples", samples)
    if not len(input_samples):
        raise RtvcError("'samples' is empty, so there are no frames to trace.")
    converter.observe_frames(record_block)
    output = np.concatenate(list(converter.process_latency_compensated([input_samples])))
    arrays = [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
    times = (np.arange(len(arrays[0])) + 1) * converter.hop_seconds - converter.latencies_ms["look-ahead"] / 1000
    inside_mask = (times >= 0) & (times < len(output) / converter.sample_rate)
    return ConversionTrace(output, times[inside_mask], *(array[inside_mask] for array in arrays))
