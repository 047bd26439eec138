"""Maps the stored structs to the runtime classes and back, and reads and writes their files.

Both directions name every field, so renaming a runtime field fails type checking here and never changes a file.
"""

from pathlib import Path
from typing import Any

from rtvc.core.safe_write import write_atomically
from rtvc.exemplar.linear_map import LinearMap
from rtvc.exemplar.solver import SolverSettings
from rtvc.features.channel_normalization import ChannelModel
from rtvc.features.spec import FeatureSpec, MelBands
from rtvc.nn.encoder import Encoder
from rtvc.nn.front_end import FrontEnd
from rtvc.nn.layers import Layer
from rtvc.vocoder.f0_statistics import LogF0Statistics
from rtvc.voice import schema
from rtvc.voice.archive import open_archive, write_archive
from rtvc.voice.blend import BlendedVoice, blend_voices
from rtvc.voice.metadata import VoiceMetadata, decode_f0_statistics, decode_metadata
from rtvc.voice.migrations import build_header, migrate_header
from rtvc.voice.model import ContentRegression, Exemplars, Voice


def _decode_front_end(stored: schema.StoredFrontEnd) -> FrontEnd:
    return FrontEnd(
        sample_rate=stored.sample_rate,
        hop_length=stored.hop_length,
        fft_size=stored.fft_size,
        decay_length=stored.decay_length,
        bands=stored.bands,
        low_hz=stored.low_hz,
        high_hz=stored.high_hz,
        floor=stored.floor,
        scale=stored.scale,
        offset=stored.offset,
    )


def _encode_front_end(front_end: FrontEnd) -> schema.StoredFrontEnd:
    return schema.StoredFrontEnd(
        sample_rate=front_end.sample_rate,
        hop_length=front_end.hop_length,
        fft_size=front_end.fft_size,
        decay_length=front_end.decay_length,
        bands=front_end.bands,
        low_hz=front_end.low_hz,
        high_hz=front_end.high_hz,
        floor=front_end.floor,
        scale=front_end.scale,
        offset=front_end.offset,
    )


def _decode_layer(stored: schema.StoredLayer) -> Layer:
    return Layer(
        kind=stored.kind,
        weights=stored.weights,
        scales=stored.scales,
        biases=stored.biases,
        taps=stored.taps,
        dilation=stored.dilation,
        residual=stored.residual,
    )


def _encode_layer(layer: Layer) -> schema.StoredLayer:
    return schema.StoredLayer(
        kind=layer.kind,
        weights=layer.weights,
        scales=layer.scales,
        biases=layer.biases,
        taps=layer.taps,
        dilation=layer.dilation,
        residual=layer.residual,
    )


def _decode_encoder(stored: schema.StoredEncoder) -> Encoder:
    return Encoder(
        front_end=_decode_front_end(stored.front_end),
        layers=[_decode_layer(layer) for layer in stored.layers],
        centroids=stored.centroids,
    )


def _encode_encoder(encoder: Encoder) -> schema.StoredEncoder:
    return schema.StoredEncoder(
        front_end=_encode_front_end(encoder.front_end),
        layers=[_encode_layer(layer) for layer in encoder.layers],
        centroids=encoder.centroids,
    )


def _decode_channel(stored: schema.StoredChannel) -> ChannelModel:
    return ChannelModel(
        mean_log_bands=stored.mean_log_bands,
        basis=stored.basis,
        estimator=stored.estimator,
        prior_seconds=stored.prior_seconds,
    )


def _encode_channel(channel: ChannelModel) -> schema.StoredChannel:
    return schema.StoredChannel(
        mean_log_bands=channel.mean_log_bands,
        basis=channel.basis,
        estimator=channel.estimator,
        prior_seconds=channel.prior_seconds,
    )


def _decode_mel(stored: schema.StoredMel) -> MelBands:
    return MelBands(
        bands=stored.bands,
        low_hz=stored.low_hz,
        high_hz=stored.high_hz,
        compression=stored.compression,
        delay_ms=stored.delay_ms,
        channel=_decode_channel(stored.channel) if stored.channel else None,
    )


def _encode_mel(mel: MelBands) -> schema.StoredMel:
    return schema.StoredMel(
        bands=mel.bands,
        low_hz=mel.low_hz,
        high_hz=mel.high_hz,
        compression=mel.compression,
        delay_ms=mel.delay_ms,
        channel=_encode_channel(mel.channel) if mel.channel else None,
    )


def _decode_features(stored: schema.StoredFeatures) -> FeatureSpec:
    return FeatureSpec(
        hop_ms=stored.hop_ms,
        lookahead_ms=stored.lookahead_ms,
        mel=_decode_mel(stored.mel) if stored.mel else None,
        encoder=_decode_encoder(stored.encoder) if stored.encoder else None,
    )


def _encode_features(features: FeatureSpec) -> schema.StoredFeatures:
    return schema.StoredFeatures(
        hop_ms=features.hop_ms,
        lookahead_ms=features.lookahead_ms,
        mel=_encode_mel(features.mel) if features.mel else None,
        encoder=_encode_encoder(features.encoder) if features.encoder else None,
    )


def _decode_solver(stored: schema.StoredSolver) -> SolverSettings:
    return SolverSettings(
        stored.kind,
        stored.candidates,
        stored.successors,
        stored.probes,
        stored.iterations,
        stored.sparsity,
        stored.warm_start_weight,
    )


def _encode_solver(solver: SolverSettings) -> schema.StoredSolver:
    return schema.StoredSolver(
        kind=solver.kind,
        candidates=solver.candidates,
        successors=solver.successors,
        probes=solver.probes,
        iterations=solver.iterations,
        sparsity=solver.sparsity,
        warm_start_weight=solver.warm_start_weight,
    )


def _decode_exemplars(stored: schema.StoredExemplars) -> Exemplars:
    return Exemplars(
        source=stored.source,
        delta_codes=stored.delta_codes,
        aperiodicity_codes=stored.aperiodicity_codes,
        usable=stored.usable,
        source_delta_codes=stored.source_delta_codes,
    )


def _encode_exemplars(exemplars: Exemplars) -> schema.StoredExemplars:
    return schema.StoredExemplars(
        source=exemplars.source,
        delta_codes=exemplars.delta_codes,
        aperiodicity_codes=exemplars.aperiodicity_codes,
        usable=exemplars.usable,
        source_delta_codes=exemplars.source_delta_codes,
    )


def _decode_linear_map(stored: schema.StoredLinearMap) -> LinearMap:
    return LinearMap(stored.down_projection, stored.bias, stored.up_projection)


def _encode_linear_map(linear_map: LinearMap) -> schema.StoredLinearMap:
    return schema.StoredLinearMap(
        down_projection=linear_map.down_projection, bias=linear_map.bias, up_projection=linear_map.up_projection
    )


def _decode_regression(stored: schema.StoredContentRegression) -> ContentRegression:
    return ContentRegression(
        encoder=_decode_encoder(stored.encoder),
        envelope_correction=_decode_linear_map(stored.envelope_correction),
        next_frame_correction=_decode_linear_map(stored.next_frame_correction),
    )


def _encode_regression(regression: ContentRegression) -> schema.StoredContentRegression:
    return schema.StoredContentRegression(
        encoder=_encode_encoder(regression.encoder),
        envelope_correction=_encode_linear_map(regression.envelope_correction),
        next_frame_correction=_encode_linear_map(regression.next_frame_correction),
    )


def _encode_f0_statistics(statistics: LogF0Statistics) -> schema.StoredF0Statistics:
    return schema.StoredF0Statistics(
        mean=statistics.mean, standard_deviation=statistics.standard_deviation, seconds=statistics.seconds
    )


def _encode_metadata(metadata: VoiceMetadata) -> schema.StoredSummary:
    training = metadata.training
    return schema.StoredSummary(
        kind=metadata.kind,
        method=metadata.method,
        sample_rate=metadata.sample_rate,
        speech_seconds=metadata.speech_seconds,
        exemplar_count=metadata.exemplar_count,
        pitch=_encode_f0_statistics(metadata.pitch),
        about=metadata.about,
        training=schema.StoredTraining(
            training.version, training.options, training.recording_count, training.speaker_seconds
        )
        if training
        else None,
    )


def _decode_voice(stored: schema.StoredVoice) -> Voice:
    return Voice(
        metadata=decode_metadata(stored),
        features=_decode_features(stored.features),
        context=stored.context,
        compression=stored.compression,
        solver=_decode_solver(stored.solver),
        exemplars=_decode_exemplars(stored.exemplars),
        source_pitch=decode_f0_statistics(stored.source_pitch) if stored.source_pitch else None,
        residual_floors=stored.residual_floors,
        residual=_decode_linear_map(stored.residual) if stored.residual else None,
        sharpening=_decode_linear_map(stored.sharpening) if stored.sharpening else None,
        next_residual=_decode_linear_map(stored.next_residual) if stored.next_residual else None,
        content_regression=_decode_regression(stored.content_regression) if stored.content_regression else None,
        fingerprints=stored.fingerprints,
    )


def _encode_voice(voice: Voice) -> schema.StoredVoice:
    return schema.StoredVoice(
        summary=_encode_metadata(voice.metadata),
        features=_encode_features(voice.features),
        context=voice.context,
        compression=voice.compression,
        solver=_encode_solver(voice.solver),
        exemplars=_encode_exemplars(voice.exemplars),
        source_pitch=_encode_f0_statistics(voice.source_pitch) if voice.source_pitch else None,
        residual_floors=voice.residual_floors,
        residual=_encode_linear_map(voice.residual) if voice.residual else None,
        sharpening=_encode_linear_map(voice.sharpening) if voice.sharpening else None,
        next_residual=_encode_linear_map(voice.next_residual) if voice.next_residual else None,
        content_regression=_encode_regression(voice.content_regression) if voice.content_regression else None,
        fingerprints=voice.fingerprints,
    )


def _encode_blend(blend: BlendedVoice) -> schema.StoredBlend:
    return schema.StoredBlend(
        summary=_encode_metadata(blend.metadata),
        context=blend.context,
        compression=blend.compression,
        solver=_encode_solver(blend.solver),
        parents=list(map(schema.StoredParent, blend.weights, map(_encode_voice, blend.parents), strict=True)),
    )


def _write_file(path: Path, stored: Any, *, kind: str, overwrite: bool = True) -> None:
    arrays: dict[str, Any] = {}
    header = build_header(schema.encode_tree(stored, kind, arrays), kind=kind)
    with write_atomically(path, overwrite=overwrite, keep_if_blocked=True) as temporary_path:
        write_archive(temporary_path, header, arrays)


def read_voice(path: Path) -> Voice:
    with open_archive(path, kind="voice") as archive:
        tree = migrate_header(archive.read_header(), kind="voice", path=path)
        if "parents" in tree:
            stored = schema.decode_tree(tree, schema.StoredBlend, archive)
            return blend_voices(
                [(_decode_voice(p.voice), p.weight) for p in stored.parents], about=stored.summary.about
            )
        return _decode_voice(schema.decode_tree(tree, schema.StoredVoice, archive))


def write_voice(path: Path, voice: Voice, *, overwrite: bool) -> None:
    stored = _encode_blend(voice) if isinstance(voice, BlendedVoice) else _encode_voice(voice)
    _write_file(path, stored, kind="voice", overwrite=overwrite)


def load_encoder(path: Path) -> Encoder:
    with open_archive(path, kind="encoder") as archive:
        tree = migrate_header(archive.read_header(), kind="encoder", path=path)
        return _decode_encoder(schema.decode_tree(tree, schema.StoredEncoder, archive))


def save_encoder(path: Path, encoder: Encoder) -> None:
    _write_file(path, _encode_encoder(encoder), kind="encoder")
