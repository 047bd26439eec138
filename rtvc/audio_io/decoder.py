"""Decoding the audio of any container with FFmpeg, to float blocks of shape (samples, channels)."""

import contextlib
import io
import itertools
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError

_MIN_PROBE_SCORE = 2  # random bytes score 1 as MP3 or AAC, and would decode to noise
_MAX_JITTER_SECONDS = 0.015  # a smaller difference between a timestamp and the sample count is rounding
_MAX_GAP_SECONDS = 600  # a larger difference is a reset of the timestamps, not missing audio
_SELF_SYNCHRONIZING_FORMATS = ("mp3", "aac")  # files of these are joined with cat, leaving tags between the frames
# FFmpeg would otherwise buffer seconds of a pipe to probe it.
_LOW_DELAY_OPTIONS = {"probesize": "32", "max_probe_packets": "1"}


class RawFormat(NamedTuple):
    """The layout of headerless PCM."""

    sample_format: str  # FFmpeg's name, such as "s16le"
    sample_rate: int
    channel_count: int


def create_decoding_error(name: str, cause: object) -> RtvcError:
    return RtvcError(f"cannot read {name} as audio ({str(cause).rstrip('.')}). Export it again as WAV or FLAC.")


@contextlib.contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise create_decoding_error(name, error.strerror) from None


def open_container(file: io.BufferedReader, name: str, raw_format: RawFormat | None = None) -> InputContainer:
    """Open `file` by its content: FFmpeg is not told its name, and may not open the files or URLs of a playlist."""
    options = {"protocol_whitelist": "none"}
    source: Any = types.SimpleNamespace(read=file.read1)
    if file.seekable():
        source.seek, source.tell = file.seek, file.tell
    else:
        options |= _LOW_DELAY_OPTIONS
    if raw_format:
        options |= {"sample_rate": str(raw_format.sample_rate), "ch_layout": f"{raw_format.channel_count}C"}
    with _translate_errors(name):
        container = av.open(source, "r", raw_format.sample_format if raw_format else None, container_options=options)
    if not raw_format and container.probe_score < _MIN_PROBE_SCORE:
        container.close()
        raise create_decoding_error(name, "its format is not recognised")
    return container


def list_video_streams(container: InputContainer) -> list[av.VideoStream]:
    """Return the video streams other than cover art."""
    return [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]


class AudioDecoder:
    """The default audio track of `file`. The constructor decodes its first frame."""

    def __init__(self, file: io.BufferedReader, name: str, raw_format: RawFormat | None = None) -> None:
        self._name = name
        with _translate_errors(name):
            if not (header := file.peek(4)):
                raise RtvcError(f"{name} is empty. Record or copy it again.")
            self.container = open_container(file, name, raw_format)
            if not (tracks := self.container.streams.audio):
                raise RtvcError(f"{name} has no audio track. Check that it was recorded with sound.")
            self.stream = next((track for track in tracks if track.disposition & Disposition.default), tracks[0])
            self._is_right_justified = False
            self._frames = self._decode_frames(self._create_codec(is_big_endian=header.startswith(b"RIFX")))
            if not (first_frame := next(self._frames, None)):
                raise RtvcError(f"{name} is empty: it has no audio in it. Record or copy it again.")
        self._first_frame = first_frame
        self.sample_rate = first_frame.sample_rate
        self.start_seconds = first_frame.time or 0.0
        self.has_video = bool(list_video_streams(self.container))

    def _create_codec(self, *, is_big_endian: bool) -> av.AudioCodecContext:
        """Correct the two kinds of WAV for which FFmpeg selects a PCM codec that decodes them to noise."""
        codec = self.stream.cctx
        if codec is None:
            raise create_decoding_error(self._name, "its codec is not supported")
        self._is_padded = codec.name == "pcm_f24le"  # 24-bit integers in 32-bit words
        self.is_float = codec.name.startswith(("pcm_f32", "pcm_f64"))
        if not self._is_padded and not is_big_endian:
            return codec
        codec_name = "pcm_s32le" if self._is_padded else codec.name
        corrected: Any = av.CodecContext.create(codec_name.replace("le", "be") if is_big_endian else codec_name, "r")
        corrected.sample_rate, corrected.layout = codec.sample_rate, codec.layout
        return corrected

    def _justify_samples(self, frame: av.AudioFrame) -> None:
        """The WAV specification pads a 24-bit sample with a low zero byte. ALSA's S24_LE pads it at the top."""
        words = np.frombuffer(frame.planes[0], np.uint32, frame.samples * frame.layout.nb_channels)
        self._is_right_justified |= bool((words & 0xFF).any())
        if self._is_right_justified:
            if not np.isin(words >> 24, (0, 0xFF)).all():
                raise create_decoding_error(self._name, "its samples are not the 24-bit integers that it declares")
            words <<= 8

    def _decode_frames(self, codec: av.AudioCodecContext) -> Iterator[av.AudioFrame]:
        """A truncated recording ends in an invalid packet. One that valid packets follow is damage, or a join."""
        pending_error = None
        for packet in self.container.demux(self.stream):
            try:
                frames = codec.decode(packet)
            except av.FFmpegError as error:
                pending_error = error
                continue
            if pending_error and packet.size and self.container.format.name not in _SELF_SYNCHRONIZING_FORMATS:
                raise pending_error
            for frame in frames:
                if self._is_padded:
                    self._justify_samples(frame)
                yield frame

    def decode_blocks(self) -> Iterator[Floats]:
        """Yield the audio at the first frame's rate and layout, which later parts of a joined file may not share.

        In a video, sample n is at `start_seconds + n / sample_rate`: gaps in the timestamps are filled with silence,
        and overlaps are dropped.
        """
        layout, sample_count, start_seconds = self._first_frame.layout, 0, self.start_seconds
        frames = itertools.chain([self._first_frame], self._frames)
        with _translate_errors(self._name):
            for _, run in itertools.groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name)):
                resampler = av.AudioResampler("flt", layout, self.sample_rate)
                for frame in itertools.chain(run, [None]):
                    timestamp, excess_count = frame.time if frame and self.has_video else None, 0
                    if timestamp is not None:
                        gap_seconds = timestamp - start_seconds - sample_count / self.sample_rate
                        gap_count = round(gap_seconds * self.sample_rate)
                        if abs(gap_seconds) > _MAX_GAP_SECONDS:
                            start_seconds += gap_seconds
                        elif gap_seconds > _MAX_JITTER_SECONDS:
                            yield np.broadcast_to(np.float32(0), (gap_count, layout.nb_channels))
                            sample_count += gap_count
                        elif gap_seconds < -_MAX_JITTER_SECONDS:
                            excess_count = -gap_count
                    for output in resampler.resample(frame):
                        block = np.asarray(output.to_ndarray(), np.float32).reshape(output.samples, -1)[excess_count:]
                        sample_count += len(block)
                        yield block
