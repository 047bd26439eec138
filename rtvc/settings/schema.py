"""Every setting, with its type, limits, default and help text. Flags, config keys and the panel derive from it."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, Self, cast, get_args

from msgspec import Meta

from rtvc.core.errors import RtvcError
from rtvc.core.name_matching import format_suggestion
from rtvc.core.validation import Constraints, get_constraints, parse_value, validate_value

Name = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]
ChannelNumber = Annotated[int, Meta(ge=1, le=256)]
BufferMilliseconds = Annotated[float, Meta(ge=1, le=200)]
SampleRate = Annotated[int, Meta(ge=8_000, le=192_000)]
FormatName = Literal[
    "same", "wav", "wav24", "flac", "mp3", "ogg", "opus", "m4a", "mp4", "mov", "mkv", "webm", "s16le", "f32le"
]
NoteName = Literal["c", "c#", "db", "d", "d#", "eb", "e", "f", "f#", "gb", "g", "g#", "ab", "a", "a#", "bb", "b"]
ScaleName = Literal["off", "chromatic", "major", "minor", "major-pentatonic", "minor-pentatonic"]
LatencyMode = Literal["normal", "low"]
SolverName = Literal["auto", "cpu", "cuda", "mps", "torch-cpu"]
PaperMethod = Literal["nmf-dft", "nmf-dft-sc", "nmf-mel-sc", "nmf-mel-sc-rc", "nmf-mel23", "nmd", "nmd-stream"]
PAPER_METHODS: tuple[str, ...] = get_args(PaperMethod)

_DEFAULT_MARGINS_MS = {"normal": 4.5, "low": 3.5}
_INPUT_CHANNEL_HELP = "use this channel, counted from 1, and not the loudest"


def define_setting(default: Any, description: str, metavar: str = "") -> Any:
    return dataclasses.field(default=default, metadata={"description": description, "metavar": metavar})


class SettingInfo(NamedTuple):
    annotation: Any
    constraints: Constraints
    default: Any
    description: str
    metavar: str


@dataclass(frozen=True)
class Options:
    """The base of every group of settings. The constructor does not validate: use `replace_validated`."""

    @classmethod
    @functools.cache
    def describe_settings(cls) -> Mapping[str, SettingInfo]:
        return {
            field.name: SettingInfo(
                field.type,
                get_constraints(cast(Any, field.type)),
                field.default,
                field.metadata["description"],
                field.metadata["metavar"],
            )
            for field in dataclasses.fields(cls)
        }

    @classmethod
    def get_setting_info(cls, name: str) -> SettingInfo:
        settings = cls.describe_settings()
        if name not in settings:
            raise RtvcError(f"'{name!s:.60}' is not a setting. {format_suggestion(str(name), settings)}")
        return settings[name]

    @classmethod
    def get_limits(cls) -> dict[str, tuple[float, float]]:
        """Return the inclusive (minimum, maximum) of every numeric setting."""
        constraints = {name: info.constraints for name, info in cls.describe_settings().items()}
        return {
            name: (c.minimum, c.maximum)
            for name, c in constraints.items()
            if c.minimum is not None and c.maximum is not None
        }

    @classmethod
    def parse_setting(cls, name: str, text: str | None) -> Any:
        """Return the validated value of the setting `name` that `text` spells."""
        annotation = cls.get_setting_info(name).annotation
        return validate_value(name, None, annotation) if text is None else parse_value(name, text, annotation)

    def replace_validated(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with these values. Raises RtvcError for an unknown name or an invalid value."""
        values = {k: validate_value(k, value, self.get_setting_info(k).annotation) for k, value in changes.items()}
        return dataclasses.replace(self, **values)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.describe_settings()}


@dataclass(frozen=True)
class ConversionParameters(Options):
    """The converter's settings that can change in mid-stream."""

    pitch: Annotated[float, Meta(ge=-24, le=24)] = define_setting(0.0, "raise or lower the pitch", "SEMITONES")
    formant: Annotated[float, Meta(ge=-6, le=6)] = define_setting(
        0.0, "make the voice smaller (+) or larger (-)", "SEMITONES"
    )
    keep_melody: bool = define_setting(False, "for singing: keep your own notes, moved only by the pitch setting")
    scale: ScaleName = define_setting("off", "correct the pitch to the nearest note of this scale")
    key: NoteName = define_setting("c", "the scale's first note, such as a, f# or bb", "NOTE")
    monotone: bool = define_setting(False, "speak at one constant pitch, like a robot")
    whisper: bool = define_setting(False, "whisper")
    gain: Annotated[float, Meta(ge=-40, le=24)] = define_setting(0.0, "output gain", "DB")
    gate: bool = define_setting(True, "stay silent while nobody speaks")
    sharpen: Annotated[float, Meta(ge=0, le=2)] = define_setting(
        1.0, "how much of the target's spectral contrast to restore", "AMOUNT"
    )
    ambience: Annotated[float, Meta(ge=0, le=2)] = define_setting(
        1.0, "how much faint room decay to add; 0 is dry", "AMOUNT"
    )

    def get_conversion_parameters(self) -> dict[str, Any]:
        """Return the keyword arguments of `Converter.adjust`."""
        return {name: getattr(self, name) for name in ConversionParameters.describe_settings()}


@dataclass(frozen=True)
class FileSettings(ConversionParameters):
    """The settings that apply to a recording as well as to a live session."""

    voice: Name = define_setting("ljspeech", "a voice's name or file, or a blend such as john:0.6,cori:0.4", "VOICE")
    input_channel: ChannelNumber | None = define_setting(None, _INPUT_CHANNEL_HELP, "N")
    solver: SolverName = define_setting("auto", "where the solver runs")
    latency: LatencyMode = define_setting("normal", "low has less delay, and is slightly less intelligible")

    def get_converter_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `Converter` that decide its output."""
        return self.get_conversion_parameters() | {"latency": self.latency}


@dataclass(frozen=True)
class Settings(FileSettings):
    """The settings of a live session, which are also the keys of a config file."""

    input: Name | None = define_setting(None, "the microphone: part of its name, as `rtvc devices` lists it", "DEVICE")
    output: Name | None = define_setting(None, "the device that plays the converted voice", "DEVICE")
    monitor: Name | None = define_setting(None, "a second output, to hear yourself", "DEVICE")
    virtual_mic: bool = define_setting(False, "send the voice to a microphone that other programs can choose")
    exclusive: bool = define_setting(False, "on Windows, use the devices in exclusive mode for less delay")
    buffer_ms: BufferMilliseconds | None = define_setting(
        None, "request this device buffer size, instead of the device's low-latency default", "MS"
    )
    margin_ms: BufferMilliseconds | None = define_setting(
        None,
        "the least spare time for each block, which rtvc raises as needed (default: {normal}, or {low} at low latency; "
        "0 for devices on one clock)".format(**_DEFAULT_MARGINS_MS),
        "MS",
    )

    @property
    def effective_margin_ms(self) -> float:
        """The least margin between devices that have separate clocks."""
        return self.margin_ms or _DEFAULT_MARGINS_MS[self.latency]


@dataclass(frozen=True)
class FileConversionOptions(FileSettings):
    """The options of `rtvc convert`. Those added here describe one job, so a config file does not hold them."""

    format: FormatName | None = define_setting(
        None, "the output format; same keeps each input's (default: from the output's suffix, or wav)"
    )
    bitrate: Annotated[int, Meta(ge=8, le=320)] | None = define_setting(
        None, "the bitrate of MP3, Opus or AAC output, in kbit/s", "KBPS"
    )
    sample_rate: SampleRate | None = define_setting(None, "the output's sample rate (default: the input's)", "HZ")
    loudness: Annotated[float, Meta(ge=-50, le=-10)] | None = define_setting(
        None, "scale each output to this integrated loudness", "LUFS"
    )
    tags: bool = define_setting(True, "copy the input's tags, except its location")
    shared_pitch: bool = define_setting(True, "estimate one pitch range for the files of each directory")
    overwrite: bool = define_setting(False, "convert finished files again, and replace files that rtvc did not write")
    raw_format: Literal["s16le", "s24le", "s32le", "f32le"] | None = define_setting(
        None, "read the input as headerless PCM with these samples"
    )
    raw_rate: SampleRate | None = define_setting(None, "the sample rate of headerless input", "HZ")
    raw_channels: ChannelNumber = define_setting(1, "the channel count of headerless input", "N")


@dataclass(frozen=True)
class TrainingOptions(Options):
    max_exemplars: Annotated[int, Meta(ge=500, le=1_000_000)] | None = define_setting(
        None, "keep at most this many frames (default: 30000; 3000 if dense)", "N"
    )
    sample_rate: Annotated[int, Meta(ge=16_000, le=48_000)] = define_setting(
        24_000, "the voice's highest sample rate", "HZ"
    )
    input_channel: ChannelNumber | None = define_setting(None, _INPUT_CHANNEL_HELP, "N")
    method: Literal["rtvc", PaperMethod] = define_setting("rtvc", "rtvc's own, or one of the papers'")
    context: Annotated[int, Meta(ge=1, le=32)] | None = define_setting(None, "the frames in an exemplar, L", "N")
    compression: Annotated[float, Meta(ge=0.05, le=1)] | None = define_setting(
        None, "the spectral compression, rho", "FACTOR"
    )
    random_subset: bool = define_setting(False, "keep random exemplars, not those that cover the most sounds")
    dense: bool = define_setting(False, "solve over every exemplar, 500 times from unity: far slower than real time")
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = define_setting(0, "the seed of the random exemplar subset", "N")
    sparsity: Annotated[float, Meta(ge=0, le=100)] | None = define_setting(
        None, "the solver's sparsity penalty, lambda (default: 0.1)", "WEIGHT"
    )
    iterations: Annotated[int, Meta(ge=1, le=1000)] | None = define_setting(None, "the solver's updates per frame", "N")
    speaker: Annotated[int, Meta(ge=1, le=8)] | None = define_setting(
        None, "of several speakers in the recordings, use this one; 1 spoke most (default: 1)", "N"
    )
    all_speakers: bool = define_setting(False, "keep every speaker's speech, and extend a voice with another person's")
    keep_music: bool = define_setting(False, "keep audio that sounds like music, such as singing")
