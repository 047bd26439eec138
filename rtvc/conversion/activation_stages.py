"""The stages that lead from the analysis to the activations."""

from rtvc.conversion.frame_block import FrameBlock, FrameStage
from rtvc.conversion.job_key import compute_digest
from rtvc.conversion.solver_factory import SolverFactory
from rtvc.core.array_types import Floats
from rtvc.dsp.frame_stacking import FrameStacker
from rtvc.dsp.stage import Stage
from rtvc.features.content_extractor import ContentExtractor
from rtvc.features.extractor_factory import create_feature_extractor
from rtvc.nn.encoder import Encoder
from rtvc.vocoder.analysis import AnalysisFrames, EnvelopeExtractor
from rtvc.voice.model import Voice


class _SharedExtractor(Stage[AnalysisFrames, Floats]):
    """Runs an encoder once for each block, however many stages ask for its features."""

    def __init__(self, encoder: Encoder) -> None:
        self._extractor = ContentExtractor(encoder)
        self._frames: AnalysisFrames | None = None

    def process(self, frames: AnalysisFrames) -> Floats:
        if frames is not self._frames:
            self._frames, self._features = frames, self._extractor.process(frames)
        return self._features


class ExtractorPool(dict[str, _SharedExtractor]):
    """One extractor for each distinct encoder among the parents of a blend."""

    def get_extractor(self, encoder: Encoder) -> _SharedExtractor:
        if (digest := compute_digest(encoder.front_end, encoder.layers)) not in self:
            self[digest] = _SharedExtractor(encoder)
        return self[digest]


class FeatureExtraction(FrameStage):
    """Sets `windows`, and `source_envelopes` or `content_features` if the voice's corrections need them."""

    def __init__(self, voice: Voice, pool: ExtractorPool | None = None) -> None:
        self._voice, self._pool = voice, pool
        self.reset()

    def reset(self) -> None:
        voice, spec = self._voice, self._voice.features
        get_extractor = ContentExtractor if self._pool is None else self._pool.get_extractor
        self._extractor = get_extractor(spec.encoder) if spec.encoder else create_feature_extractor(spec)
        self._stacker = FrameStacker(length=voice.context, width=spec.width)
        self._content_extractor = voice.content_regression and get_extractor(voice.content_regression.encoder)
        self._envelope_extractor = None
        if voice.exemplars.source_delta_codes is not None:
            self._envelope_extractor = EnvelopeExtractor(
                hop_ms=spec.hop_ms, lookahead_ms=spec.lookahead_ms, delay_ms=spec.lookahead_ms
            )

    def process(self, block: FrameBlock) -> FrameBlock:
        block.windows = self._stacker.process(self._extractor.process(block.analysis))
        if self._content_extractor:
            block.content_features = self._content_extractor.process(block.analysis)
        if self._envelope_extractor:
            block.source_envelopes = self._envelope_extractor.process(block.analysis)
        return block


class ActivationSolver(FrameStage):
    """Equations 7 and 8: sets `activations` from `windows`."""

    def __init__(self, factory: SolverFactory) -> None:
        self._factory = factory
        self.reset()

    def reset(self) -> None:
        self._solver = self._factory.create_solver()

    def process(self, block: FrameBlock) -> FrameBlock:
        self._solver.compute_fraction = block.compute_fraction
        block.activations = self._solver.solve(block.windows)
        return block
