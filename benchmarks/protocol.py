"""One pair of speakers, analysed and aligned once, and rtvc's engine run on it at the level of frames."""

import time
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from baselines import AlignedFrames, compute_cepstra

from rtvc.audio_io.discovery import find_recordings
from rtvc.audio_io.reader import read_audio
from rtvc.conversion.activation_stages import FeatureExtraction
from rtvc.conversion.envelope_mapper import EnvelopeCorrection, ExemplarMix
from rtvc.conversion.frame_block import FrameBlock
from rtvc.conversion.solver_factory import create_cpu_solver
from rtvc.dsp.dtw import get_aligned_indices
from rtvc.evaluation.metrics import compute_frame_mcd
from rtvc.exemplar.quantization import quantize_log_magnitudes
from rtvc.features.extractor_factory import create_feature_extractor
from rtvc.features.spec import FeatureSpec, MelBands
from rtvc.settings.schema import ConversionParameters, TrainingOptions
from rtvc.training.alignment import align_utterances
from rtvc.training.builder import build_voice
from rtvc.training.recipes import choose_recipe
from rtvc.training.target_analysis import analyse_target, normalize_and_pad
from rtvc.training.utterance import analyse_source, analyse_target_utterance, create_utterance_frames
from rtvc.vocoder.analysis import VocoderParameters
from rtvc.voice.model import RESIDUAL_FRAMES

RATE = 16_000
GRID = FeatureSpec(hop_ms=5, lookahead_ms=40, mel=MelBands(), encoder=None)  # the frames that all methods share


class Sentence(NamedTuple):
    samples: np.ndarray
    frames: AlignedFrames
    target: VocoderParameters  # on the source's timeline
    loud_mask: np.ndarray  # frames within 20 dB of the source's mean power
    target_samples: np.ndarray


def _analyse_directory(directory):
    utterances = {}
    for path in find_recordings([directory]):
        samples = normalize_and_pad(read_audio(path, sample_rate=RATE)[0], RATE)
        parameters, speech_mask = analyse_target(
            samples, RATE, hop_ms=GRID.hop_ms, lookahead_ms=GRID.lookahead_ms, denoise=False
        )
        span = np.arange(speech_mask.argmax(), len(speech_mask) - speech_mask[::-1].argmax())
        alignment_features = compute_cepstra(parameters.envelopes[span]).astype(np.float32)
        utterances[path.stem] = SimpleNamespace(
            samples=samples,
            parameters=parameters,
            speech_mask=speech_mask,
            span=span,
            alignment_features=alignment_features - alignment_features.mean(axis=0),
        )
    return utterances


def align_sentences(source_directory, target_directory):
    sources, targets = _analyse_directory(source_directory), _analyse_directory(target_directory)
    pairs = [(sources[stem], targets[stem]) for stem in sources if stem in targets]
    sentences = []
    for (source, target), path in zip(
        pairs,
        align_utterances([s.alignment_features for s, _ in pairs], [t.alignment_features for _, t in pairs]),
        strict=True,
    ):
        target_indices, powers = np.zeros(len(source.speech_mask), int), source.parameters.powers
        target_indices[source.span] = target.span[get_aligned_indices(path)]
        warped = VocoderParameters(*(part[target_indices] for part in target.parameters))
        frames = AlignedFrames(source.parameters.envelopes, warped.envelopes, source.speech_mask)
        loud_mask = source.speech_mask & (powers > powers.mean() / 100)
        sentences.append(Sentence(source.samples, frames, warped, loud_mask, target.samples))
    return sentences


def get_scored_frames(sentence, every_ms):
    frames = np.flatnonzero(sentence.loud_mask)
    return frames[frames % (every_ms // GRID.hop_ms) == 0]


def compute_mcd(converted, sentences, every_ms):
    """`converted` has the mel-cepstra of each sentence's scored frames."""
    expected = [compute_cepstra(s.frames.target[get_scored_frames(s, every_ms)]) for s in sentences]
    return float(compute_frame_mcd(np.concatenate(converted), np.concatenate(expected)).mean())


def _get_grid_indices(count, spec):
    """The shared frame nearest in time to each of a stream's frames."""
    return ((np.arange(count) + 1) * spec.hop_ms - spec.lookahead_ms + GRID.lookahead_ms + 2) // GRID.hop_ms - 1


def train_on_alignment(sentences, **options):
    """As `rtvc-train` does, but with the shared alignment."""
    recipe = choose_recipe(TrainingOptions().replace_validated(options), paired=True, sample_rate=RATE)
    spec, analyses = recipe.features, [analyse_source(s.samples, RATE, recipe.features) for s in sentences]
    utterances = []
    for sentence, frames in zip(sentences, analyses, strict=True):
        indices = _get_grid_indices(len(frames.f0), spec).clip(0, len(sentence.loud_mask) - 1)
        target = VocoderParameters(*(part[indices] for part in sentence.target))
        utterance = create_utterance_frames(
            create_feature_extractor(spec).process(frames), frames.f0, target, sentence.frames.speech_mask[indices]
        )
        utterances.append(utterance._replace(source_codes=quantize_log_magnitudes(sentence.frames.source[indices])))
    unaligned = [analyse_target_utterance(s.target_samples, RATE, spec) for s in sentences] if spec.encoder else []
    return build_voice(unaligned, recipe, aligned=utterances)


def measure_voice(voice, sentences, every_ms):
    """(MCD, RTF). The time is that from features to envelopes, over the duration of the frames solved.

    The dense solver's frames are independent, so it solves only those that are scored, and any that the residual
    map stacks with them. The other solvers run through every frame.
    """
    spec, is_dense = voice.features, voice.solver.kind == "dense"
    stacked_count = RESIDUAL_FRAMES if voice.exemplars.source_delta_codes is not None else 1
    batches = []
    for sentence in sentences:
        block = FeatureExtraction(voice).process(FrameBlock(analyse_source(sentence.samples, RATE, spec), None, 1.0))
        scored = np.searchsorted(_get_grid_indices(len(block.windows), spec), get_scored_frames(sentence, every_ms))
        solved = np.unique(scored[:, None] - np.arange(stacked_count)) if is_dense else np.arange(len(block.windows))
        arrays = {name: value[solved] for name, value in vars(block).items() if isinstance(value, np.ndarray)}
        batches.append(arrays | {"scored_mask": np.isin(solved, scored)})
    if is_dense:  # it is fastest on large batches
        batches = [{name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}]

    def convert_batch(batch):
        block = FrameBlock(None, ConversionParameters(sharpen=0), 1.0)
        vars(block).update(batch)
        solver, mix, correction = create_cpu_solver(voice), ExemplarMix(voice), EnvelopeCorrection(voice)
        start_time = time.process_time()
        block.activations = solver.solve(block.windows)
        block.envelopes = mix.mix_envelopes(block.activations)
        correction.process(block)
        seconds = time.process_time() - start_time
        return compute_cepstra(block.envelopes[batch["scored_mask"]]), seconds

    convert_batch({name: array[:2] for name, array in batches[0].items()})  # loads the kernels
    converted, seconds = zip(*map(convert_batch, batches), strict=True)
    solved_seconds = sum(len(batch["windows"]) for batch in batches) * spec.hop_ms / 1000
    return compute_mcd(converted, sentences, every_ms), sum(seconds) / solved_seconds
