"""The stored form of voices and encoders, in the current format version.

These structs are the file format, and the runtime classes are not. No field has a default: a key that a version adds
gets its value for older files in `migrations`. In the header, an array is the name of its `.npy` member.
"""

from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from msgspec import Meta, field

from rtvc.core.invariants import require
from rtvc.voice.archive import MAX_MAGNITUDE, ArchiveReader
from rtvc.voice.blend_syntax import MAX_PARENT_COUNT

Number = Annotated[float, Meta(gt=-MAX_MAGNITUDE, lt=MAX_MAGNITUDE)]
Count = Annotated[int, Meta(ge=0, lt=int(MAX_MAGNITUDE))]
BoolArray = np.ndarray[Any, np.dtype[np.bool_]]
Int8Array = np.ndarray[Any, np.dtype[np.int8]]
UInt8Array = np.ndarray[Any, np.dtype[np.uint8]]
UInt16Array = np.ndarray[Any, np.dtype[np.uint16]]
Float16Array = np.ndarray[Any, np.dtype[np.float16]]
Float32Array = np.ndarray[Any, np.dtype[np.float32]]


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    pass


class StoredF0Statistics(_Stored):
    mean: Number
    standard_deviation: Number = field(name="spread")
    seconds: Number


class StoredTraining(_Stored):
    version: str
    options: dict[str, bool | int | Number | str | None]
    recording_count: Count
    speaker_seconds: list[Number]


class StoredSummary(_Stored):
    kind: Literal["paired", "any-speaker"]
    method: str
    sample_rate: Count
    speech_seconds: Number
    exemplar_count: Count = field(name="exemplars")
    pitch: StoredF0Statistics
    about: str
    training: StoredTraining | None


class StoredFrontEnd(_Stored):
    sample_rate: Count
    hop_length: Count = field(name="hop")
    fft_size: Count
    decay_length: Count = field(name="fall")
    bands: Count
    low_hz: Number
    high_hz: Number
    floor: Number
    scale: Number
    offset: Number


class StoredLayer(_Stored):
    kind: Literal["linear", "relu", "lstm"]
    weights: Int8Array
    scales: Float32Array
    biases: Float32Array
    taps: Count
    dilation: Count
    residual: bool


class StoredEncoder(_Stored):
    front_end: StoredFrontEnd = field(name="front")
    layers: Annotated[list[StoredLayer], Meta(max_length=64)]
    centroids: Float32Array | None = field(name="sounds")


class StoredChannel(_Stored):
    mean_log_bands: Float32Array = field(name="usual")
    basis: Float32Array = field(name="shapes")
    estimator: Float32Array
    prior_seconds: Float32Array = field(name="priors")


class StoredMel(_Stored):
    bands: Count | None
    low_hz: Number
    high_hz: Number
    compression: Number
    delay_ms: Count
    channel: StoredChannel | None


class StoredFeatures(_Stored):
    hop_ms: Count
    lookahead_ms: Count
    mel: StoredMel | None
    encoder: StoredEncoder | None


class StoredSolver(_Stored):
    kind: Literal["pruned", "dense", "deconvolution", "streaming deconvolution"]
    candidates: Count
    successors: Count
    probes: Count
    iterations: Count
    sparsity: Number
    warm_start_weight: Number = field(name="inheritance")


class StoredExemplars(_Stored):
    source: Float16Array
    delta_codes: UInt8Array = field(name="steps")
    aperiodicity_codes: UInt8Array = field(name="noise")
    usable: BoolArray
    source_delta_codes: UInt8Array | None = field(name="source_steps")


class StoredLinearMap(_Stored):
    down_projection: Float32Array = field(name="reduce")
    bias: Float32Array
    up_projection: Float32Array = field(name="expand")


class StoredContentRegression(_Stored):
    encoder: StoredEncoder
    envelope_correction: StoredLinearMap = field(name="pull")
    next_frame_correction: StoredLinearMap = field(name="next_pull")


class StoredVoiceHeader(msgspec.Struct):
    """The keys of a voice that need no array. Decoding it ignores the others."""

    summary: StoredSummary
    context: Count
    compression: Number
    solver: StoredSolver


class StoredVoice(StoredVoiceHeader, forbid_unknown_fields=True):
    features: StoredFeatures
    exemplars: StoredExemplars
    source_pitch: StoredF0Statistics | None
    residual_floors: Float32Array | None
    residual: StoredLinearMap | None
    sharpening: StoredLinearMap | None
    next_residual: StoredLinearMap | None
    content_regression: StoredContentRegression | None = field(name="hint")
    fingerprints: UInt16Array | None


class StoredParent(_Stored):
    weight: Annotated[float, Meta(ge=0, le=1)]
    voice: StoredVoice


class StoredBlend(StoredVoiceHeader, forbid_unknown_fields=True):
    """A voice that has the key "parents". Of the header's keys, only `summary.about` is not derived from them."""

    parents: Annotated[list[StoredParent], Meta(min_length=2, max_length=MAX_PARENT_COUNT)]


def decode_tree[StoredType](tree: Any, stored_type: type[StoredType], archive: ArchiveReader) -> StoredType:
    """Validate a JSON tree and read the arrays that it names. Raises ValueError with the path of an invalid key."""

    def read_array(array_type: Any, member_name: Any) -> Any:
        require(isinstance(member_name, str), "the name of an array")
        return archive.read_array(member_name, np.dtype(get_args(get_args(array_type)[1])[0]))

    return msgspec.convert(tree, stored_type, dec_hook=read_array)


def encode_tree(node: Any, path: str, arrays: dict[str, Any]) -> Any:
    """Return the JSON tree of a stored struct at `path`. Its arrays are added to `arrays`, by member name."""
    if isinstance(node, msgspec.Struct):
        items = zip(node.__struct_encode_fields__, msgspec.structs.astuple(node), strict=True)
        return {key: encode_tree(value, f"{path}/{key}", arrays) for key, value in items}
    if isinstance(node, list):
        return [encode_tree(item, f"{path}/{index}", arrays) for index, item in enumerate(node)]
    if isinstance(node, np.ndarray):
        arrays[f"{path}.npy"] = node
        return f"{path}.npy"
    return node
