"""The public streaming API: argument validation and buffering around a pipeline."""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from rtvc.conversion.blend_stages import BlendMix
from rtvc.conversion.f0_mapper import F0Mapper
from rtvc.conversion.frame_block import FrameBlock
from rtvc.conversion.pipeline import Pipeline
from rtvc.conversion.solver_factory import SolverFactory
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.core.validation import parse_value, validate_value
from rtvc.dsp.resampling import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from rtvc.dsp.vector_ops import zeros
from rtvc.settings.schema import ConversionParameters, LatencyMode, SolverName
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice.blend import blend_voices
from rtvc.voice.model import Voice, resolve_voice

_SampleRate = Annotated[int, Meta(ge=MIN_SAMPLE_RATE, le=MAX_SAMPLE_RATE)]


def validate_sample_rate(sample_rate: int | str) -> int:
    if isinstance(sample_rate, str):
        return parse_value("sample_rate", sample_rate, _SampleRate)
    return validate_value("sample_rate", sample_rate, _SampleRate)


def validate_samples(name: str, block: ArrayLike) -> Floats:
    """Return `block` as a contiguous float32 vector, or raise RtvcError naming the parameter `name`."""
    samples = np.asarray(block)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise RtvcError(
            f"'{name}' is {samples.dtype} of shape {samples.shape}, but must be mono floats of shape (samples,)."
        )
    return np.ascontiguousarray(samples, np.float32)


def _rechunk(blocks: Iterable[ArrayLike], length: int) -> Iterator[Floats]:
    """Yield the same samples in chunks of `length`, and then the remainder."""
    remainder = zeros(0)
    for block in blocks:
        joined = np.concatenate([remainder, validate_samples("block", block)])
        *chunks, remainder = np.split(joined, range(length, len(joined), length))
        yield from chunks
    yield remainder


class Converter:
    """Converts a mono stream in blocks of any length. The output does not depend on the block division.

    `voice` is a `Voice`, a path, a name or a blend's text. `solver` is "auto", "cpu", "cuda" or "mps", or a factory
    to share. `latency` is "normal" or "low". `parameters` are the fields of `ConversionParameters`.
    """

    def __init__(
        self,
        voice: Voice | str | Path,
        sample_rate: int = 48_000,
        *,
        solver: str | SolverFactory = "auto",
        latency: str = "normal",
        **parameters: Any,
    ) -> None:
        self.sample_rate = validate_sample_rate(sample_rate)
        initial_parameters = ConversionParameters().replace_validated(parameters)
        low_latency = validate_value("latency", latency, LatencyMode) == "low"
        self.voice = resolve_voice(voice)
        if low_latency and not self.voice.supports_low_latency:
            raise RtvcError("latency 'low' needs a voice trained by rtvc's own method and pruning. Use 'normal'.")
        if not isinstance(solver, SolverFactory):
            solver = SolverFactory(self.voice, validate_value("solver", solver, SolverName))
        self.solver_factory = solver
        self._pipeline = Pipeline(self.voice, solver, self.sample_rate, low_latency=low_latency)
        self._pipeline.parameters = initial_parameters
        self._max_chunk_samples = self.sample_rate * self.voice.solver.capabilities.chunk_seconds
        self._reset_buffers()

    def _reset_buffers(self) -> None:
        self._last_sample, self._pending = zeros(1), zeros(self._pipeline.max_buffered_samples)

    def reset(self) -> None:
        """Discard all state, including the speaker's F0 statistics. The parameters stay."""
        self._pipeline.reset()
        self._reset_buffers()

    def warm_up(self) -> None:
        """Load or compile every kernel, and reset."""
        self.process(zeros(self.sample_rate // 20))
        self.reset()

    @property
    def latency_samples(self) -> int:
        """The delay from input to output."""
        return round(self._pipeline.latency_seconds * self.sample_rate)

    @property
    def latencies_ms(self) -> dict[str, float]:
        """The delay, by its cause."""
        return dict(self._pipeline.latencies_ms)

    @property
    def hop_seconds(self) -> float:
        return self.voice.features.hop_ms / 1000

    @property
    def parameters(self) -> ConversionParameters:
        return self._pipeline.parameters

    @parameters.setter
    def parameters(self, parameters: ConversionParameters) -> None:
        self._pipeline.parameters = parameters

    def adjust(self, **parameters: Any) -> None:
        """Change parameters from the next frame on."""
        self.parameters = self.parameters.replace_validated(parameters)

    def set_blend_weights(self, weights: Sequence[float]) -> None:
        """Move a blend smoothly to these weights, one for each of `voice.parents`."""
        if not (mix := self._pipeline.find_stage(BlendMix)) or len(weights) != len(parents := self.voice.parents):
            raise RtvcError(f"'weights' has {len(weights)} values, but the voice blends {len(self.voice.parents)}.")
        self.voice = blend = blend_voices(zip(parents, weights, strict=True))
        mix.target_weights = blend.weights

    @property
    def compute_fraction(self) -> float:
        """In (0, 1]: the fraction of the solver's work to do. The engine lowers it under load."""
        return self._pipeline.compute_fraction

    @compute_fraction.setter
    def compute_fraction(self, fraction: float) -> None:
        self._pipeline.compute_fraction = fraction

    @property
    def stage_observer(self) -> Callable[[str], None] | None:
        """Called with a stage's label after the stage has run. "synthesis" ends a block that had frames."""
        return self._pipeline.stage_observer

    @stage_observer.setter
    def stage_observer(self, observer: Callable[[str], None] | None) -> None:
        self._pipeline.stage_observer = observer

    def observe_frames(self, observer: Callable[[FrameBlock], None] | None) -> None:
        """Call `observer` with every block of frames before it is synthesised."""
        self._pipeline.frame_observer = observer

    def get_f0_statistics(self) -> LogF0Statistics | None:
        """Return the estimate of the speaker's F0 statistics, or None before the first voiced frame."""
        mapper = self._pipeline.find_stage(F0Mapper)
        return mapper.get_source_statistics() if mapper else None

    def set_f0_statistics(self, statistics: LogF0Statistics | None) -> None:
        """Fix the speaker's F0 statistics until the next reset. None restarts their estimation."""
        if mapper := self._pipeline.find_stage(F0Mapper):
            mapper.set_source_statistics(statistics)

    def set_initial_f0_statistics(self, statistics: LogF0Statistics) -> None:
        """Start the estimate from an earlier session's. It still adapts, and restarts for another speaker."""
        if (mapper := self._pipeline.find_stage(F0Mapper)) and not self.voice.source_pitch:
            mapper.set_prior_statistics(statistics)

    def relearn_pitch(self) -> None:
        """Restart the estimation of the speaker's F0 statistics, as when the speaker changes."""
        self.set_f0_statistics(None)

    def copy_adaptive_state(self, other: Converter) -> None:
        """Adopt the noise floor and the F0 statistics that another converter has estimated on the same input."""
        self._pipeline.copy_adaptive_state(other._pipeline)

    def _consume(self, block: ArrayLike) -> int:
        """Append the output that `block` completes to the pending samples, and return the block's length."""
        samples, outputs = validate_samples("block", block), [self._pending]
        self._last_sample[: len(samples)] = samples[-1:]
        for start in range(0, len(samples), self._max_chunk_samples):
            if (output := self._pipeline.process(samples[start : start + self._max_chunk_samples])) is not None:
                outputs.append(output)
        if len(outputs) > 1:
            self._pending = np.concatenate(outputs)
        return len(samples)

    def _pop_pending(self, length: int) -> Floats:
        output, self._pending = self._pending[:length], self._pending[length:]
        return output

    def process(self, block: ArrayLike) -> Floats:
        """Take mono floats within ±1 and return as many, delayed by `latency_samples`."""
        return self._pop_pending(self._consume(block))

    def process_eagerly(self, block: ArrayLike) -> Floats:
        """Like `process`, but return every completed sample, so that the output runs up to a hop ahead of the input.

        Reset the converter before changing from this method to `process`.
        """
        self._consume(block)
        return self._pop_pending(len(self._pending))

    def flush(self) -> Floats:
        """Return the last `latency_samples` of output. The last input sample is held, since a step to 0 would click."""
        return self.process(self._last_sample.repeat(self.latency_samples))

    def _process_in_threads(self, chunks: Iterable[Floats], thread_count: int) -> Iterator[Floats]:
        lengths = collections.deque[int]()

        def record_chunk(chunk: Floats) -> Floats:
            lengths.append(len(chunk))
            self._last_sample[: len(chunk)] = chunk[-1:]
            return chunk

        for output in self._pipeline.process_in_threads(map(record_chunk, chunks), thread_count):
            if output is not None:
                self._pending = np.concatenate([self._pending, output])
            yield self._pop_pending(lengths.popleft())

    def process_latency_compensated(self, blocks: Iterable[ArrayLike], *, thread_count: int = 1) -> Iterator[Floats]:
        """Convert a whole recording. The output has the input's length and timing.

        Several threads give the same output, but read as many seconds of `blocks` ahead.
        """
        skip_count, chunks = self.latency_samples, _rechunk(blocks, self._max_chunk_samples)
        if self._max_chunk_samples > self.sample_rate:  # the solver's result depends on its chunks
            outputs: Iterator[Floats] = map(self.process, chunks)
        else:
            outputs = self._process_in_threads(chunks, thread_count) if thread_count > 1 else map(self.process, blocks)
        for output in outputs:
            yield output[skip_count:]
            skip_count = max(skip_count - len(output), 0)
        yield self.flush()[skip_count:]


def convert(voice: Voice | str | Path, samples: ArrayLike, sample_rate: int, **options: Any) -> Floats:
    """Convert a whole recording with a `Converter` of these options. The output has the input's length and timing."""
    converter = Converter(voice, sample_rate, **options)
    return np.concatenate(list(converter.process_latency_compensated([validate_samples("samples", samples)])))
