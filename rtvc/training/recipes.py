"""The hyperparameters of each kind of voice: rtvc's method and the papers' methods."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from rtvc.core.errors import RtvcError
from rtvc.core.paths import MODELS_DIRECTORY
from rtvc.exemplar.solver import SolverSettings
from rtvc.features.spec import FeatureSpec, MelBands
from rtvc.nn.encoder import Encoder
from rtvc.settings.schema import TrainingOptions
from rtvc.voice.model import Voice
from rtvc.voice.serialization import load_encoder

_PAPER_HOP_MS, _PAPER_DELAY_MS, _MAX_LOOKAHEAD_MS = 5, 20, 40
_LOOKAHEAD_MS = 13  # the bundled encoder estimates the spectrum at this delay, and one hop later
_DENSE = SolverSettings(kind="dense", iterations=500)


@dataclass(frozen=True)
class Recipe:
    method: str
    features: FeatureSpec
    sample_rate: int
    context: int
    compression: float
    solver: SolverSettings
    max_exemplars: int = 30_000
    random_subset: bool = False
    # With "spectra" the later half of the sentences fits the map, as the paper's development set does.
    residual: Literal["features", "spectra"] | None = "features"
    seed: int = 0  # of the random subset


@dataclass(frozen=True)
class _PaperMethod:
    bands: int | None
    compression: float
    context: int
    solver: SolverSettings = _DENSE
    residual: Literal["spectra"] | None = None


_PAPER_METHODS = {
    "nmf-dft": _PaperMethod(None, 1.0, 1),
    "nmf-dft-sc": _PaperMethod(None, 0.4, 1),
    "nmf-mel-sc": _PaperMethod(50, 0.4, 9),
    "nmf-mel-sc-rc": _PaperMethod(50, 0.4, 9, residual="spectra"),
    "nmf-mel23": _PaperMethod(23, 1.0, 9),
    "nmd": _PaperMethod(23, 1.0, 9, dataclasses.replace(_DENSE, kind="deconvolution")),
    "nmd-stream": _PaperMethod(23, 1.0, 9, SolverSettings(kind="streaming deconvolution")),
}


def load_bundled_encoder() -> Encoder:
    return load_encoder(MODELS_DIRECTORY / "encoder.zip")


def _create_paper_recipe(options: TrainingOptions, sample_rate: int) -> Recipe:
    paper = _PAPER_METHODS[options.method]
    context, compression = options.context or paper.context, options.compression or paper.compression
    lookahead = min(_PAPER_DELAY_MS + context // 2 * _PAPER_HOP_MS, _MAX_LOOKAHEAD_MS)
    mel = MelBands(paper.bands, low_hz=133.33, compression=compression, delay_ms=_PAPER_DELAY_MS)
    needs_runs = paper.solver.capabilities.needs_exemplar_runs
    features, budget = FeatureSpec(_PAPER_HOP_MS, lookahead, mel, None), 30_000 if needs_runs else 3000
    return Recipe(
        options.method,
        features,
        sample_rate,
        context,
        compression,
        paper.solver,
        budget,
        not needs_runs,
        paper.residual,
    )


def _create_default_recipe(options: TrainingOptions, sample_rate: int) -> Recipe:
    features = FeatureSpec(10, _LOOKAHEAD_MS, mel=None, encoder=load_bundled_encoder())
    return Recipe("rtvc", features, sample_rate, options.context or 1, options.compression or 0.2, SolverSettings())


def _apply_solver_options(recipe: Recipe, options: TrainingOptions) -> Recipe:
    values = {"sparsity": options.sparsity, "iterations": options.iterations}
    changes: dict[str, Any] = {name: value for name, value in values.items() if value is not None}
    return dataclasses.replace(recipe, solver=dataclasses.replace(recipe.solver, **changes), seed=options.seed)


def choose_recipe(options: TrainingOptions, *, paired: bool, sample_rate: int) -> Recipe:
    if options.method != "rtvc" and not paired:
        raise RtvcError(
            f"method '{options.method}' needs two people reading the same sentences. Add source recordings."
        )
    recipe = (
        _create_default_recipe(options, sample_rate)
        if options.method == "rtvc"
        else _create_paper_recipe(options, sample_rate)
    )
    if options.dense and recipe.solver.capabilities.has_dense_equivalent:
        recipe = dataclasses.replace(recipe, solver=_DENSE, max_exemplars=3000)
    budget, random = options.max_exemplars or recipe.max_exemplars, options.random_subset or recipe.random_subset
    return _apply_solver_options(dataclasses.replace(recipe, max_exemplars=budget, random_subset=random), options)


def derive_extension_recipe(voice: Voice, options: TrainingOptions, *, paired: bool) -> Recipe:
    if paired != (voice.metadata.kind == "paired"):
        remedy = "Omit the source recordings" if paired else "Add source recordings"
        raise RtvcError(f"the voice to extend is {voice.metadata.kind}. {remedy}.")
    changes_structure = options.context or options.compression or options.dense or options.random_subset
    if changes_structure or {voice.metadata.method, options.method} != {"rtvc"}:
        raise RtvcError(
            "only a voice of method 'rtvc' can be extended, with its context, compression and solver unchanged. "
            "Train again from all the recordings."
        )
    budget = options.max_exemplars or max(Recipe.max_exemplars, voice.metadata.exemplar_count)
    inherited = voice.features, voice.sample_rate, voice.context, voice.compression, voice.solver
    return _apply_solver_options(Recipe("rtvc", *inherited, budget), options)
