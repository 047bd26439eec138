"""From the selected speech to a voice, for each kind of corpus."""

from rtvc.training.builder import build_voice
from rtvc.training.parallel_corpus import UtterancePair, align_utterance_pairs
from rtvc.training.recipes import Recipe
from rtvc.training.utterance import UtteranceFrames, create_utterance_frames
from rtvc.voice.model import Voice


def fit_unpaired_voice(utterances: list[UtteranceFrames], recipe: Recipe, *, about: str, base: Voice | None) -> Voice:
    return build_voice(utterances, recipe, about=about, base=base)


def fit_paired_voice(pairs: list[UtterancePair], recipe: Recipe, *, about: str, base: Voice | None) -> Voice:
    targets = [target for _, target in pairs] if recipe.features.encoder else []
    utterances = [create_utterance_frames(t.features, t.f0, t.parameters, t.speech_mask) for t in targets]
    aligned = align_utterance_pairs(pairs, recipe.features)
    return build_voice(utterances, recipe, aligned=aligned, about=about, base=base)
