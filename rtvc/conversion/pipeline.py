"""The loop that runs a voice's stages."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rtvc.conversion.frame_block import FrameBlock
from rtvc.conversion.solver_factory import SolverFactory
from rtvc.conversion.stage_list import build_stages
from rtvc.core.array_types import Floats
from rtvc.core.pipelining import run_steps_in_threads
from rtvc.dsp.framing import ANALYSIS_RATE
from rtvc.dsp.jit import precompile_kernels
from rtvc.dsp.limiter import Limiter
from rtvc.dsp.resampling import Resampler
from rtvc.dsp.stage import Stage
from rtvc.dsp.vector_ops import zeros
from rtvc.settings.schema import ConversionParameters
from rtvc.vocoder.synthesis import RATE_STEP
from rtvc.voice.model import Voice


class Pipeline(Stage[Floats, Floats | None]):
    """Runs a voice's stages on samples at `sample_rate`. Returns None for a block that completes no frame."""

    _has_precompiled = False  # later pipelines share nearly all of the first one's kernels

    def __init__(self, voice: Voice, solver_factory: SolverFactory, sample_rate: int, *, low_latency: bool) -> None:
        self.parameters, self.compute_fraction = ConversionParameters(), 1.0
        self.stage_observer: Callable[[str], None] | None = None
        self.frame_observer: Callable[[FrameBlock], None] | None = None
        synthesis_rate = math.ceil(sample_rate / RATE_STEP) * RATE_STEP
        self._downsampler = Resampler(sample_rate, ANALYSIS_RATE)
        self._analyser, frame_stages, self._synthesiser = build_stages(
            voice, solver_factory, synthesis_rate=synthesis_rate, low_latency=low_latency
        )
        self._upsampler, self._limiter = Resampler(synthesis_rate, sample_rate), Limiter(sample_rate)
        self._frame_steps = [(label, stage.process) for label, stage in frame_stages]
        analysis_stages: list[Stage[Any, Any]] = [self._analyser, *(stage for _, stage in frame_stages)]
        self._stages = [self._downsampler, *analysis_stages, self._synthesiser, self._upsampler, self._limiter]

        hop_seconds = voice.features.hop_ms / 1000
        resampling_seconds = self._downsampler.latency_seconds + self._upsampler.latency_seconds
        # The most by which the output so far can be shorter than the input so far.
        self.max_buffered_samples = math.ceil((hop_seconds + resampling_seconds) * sample_rate)
        latencies_seconds = {
            "resampling": self.max_buffered_samples / sample_rate - hop_seconds,
            "look-ahead": sum(stage.latency_seconds for stage in analysis_stages),
            "synthesis": self._synthesiser.latency_seconds,
        }
        self.latencies_ms = {name: round(1000 * seconds, 9) for name, seconds in latencies_seconds.items()}
        self.latency_seconds = sum(self.latencies_ms.values()) / 1000
        if not Pipeline._has_precompiled and not solver_factory.device:  # a GPU must not get uninitialised features
            precompile_kernels(lambda: self._process_silence(math.ceil(3 * hop_seconds * sample_rate)))
            Pipeline._has_precompiled = True

    def _process_silence(self, sample_count: int) -> None:
        try:
            self.process(zeros(sample_count))
        finally:
            self.reset()

    def find_stage[StageType: Stage[Any, Any]](self, stage_type: type[StageType]) -> StageType | None:
        return next((stage for stage in self._stages if type(stage) is stage_type), None)

    def reset(self) -> None:
        for stage in self._stages:
            stage.reset()

    def copy_adaptive_state(self, other: Pipeline) -> None:
        for stage in self._stages:
            if counterpart := other.find_stage(type(stage)):
                stage.copy_adaptive_state(counterpart)

    def _analyse(self, samples: Floats) -> FrameBlock | None:
        analysis = self._analyser.process(samples)
        return FrameBlock(analysis, self.parameters, self.compute_fraction) if len(analysis.f0) else None

    def _synthesise(self, block: FrameBlock) -> Floats:
        if self.frame_observer:
            self.frame_observer(block)
        return self._limiter.process(self._upsampler.process(self._synthesiser.process(block)))

    def _list_steps(self) -> list[tuple[str, Callable[[Any], Any]]]:
        """Not stored, since that reference cycle would keep a discarded voice in memory."""
        resampling = "resampling", self._downsampler.process
        return [resampling, ("pitch", self._analyse), *self._frame_steps, ("synthesis", self._synthesise)]

    def process(self, samples: Floats) -> Floats | None:
        observer = self.stage_observer
        value: Any = samples
        for label, step in self._list_steps():
            value = step(value)
            if observer:
                observer(label)
            if value is None:
                return None
        output_samples: Floats = value
        return output_samples

    def process_in_threads(self, blocks: Iterable[Floats], thread_count: int) -> Iterator[Floats | None]:
        """Yield what `process` would return for each block, while later blocks are in earlier stages."""
        return run_steps_in_threads([step for _, step in self._list_steps()], blocks, thread_count=thread_count)
