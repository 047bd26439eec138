"""Copying a video's picture, subtitles and chapters into a container that gets a new audio track."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from rtvc.audio_io.decoder import create_decoding_error, list_video_streams
from rtvc.core.errors import RtvcError


class VideoCopier:
    """Copies packets without decoding them, with their timestamps. It never copies audio, which is the real voice."""

    def __init__(self, source: InputContainer, path: Path, *, audio_start_seconds: float) -> None:
        self._source, self._path = source, path
        self.audio_start_seconds = audio_start_seconds
        self.dropped_stream_count = 0  # of subtitles and attachments that the output container cannot hold
        self._output_streams: dict[int, Any] = {}
        self._packets: Iterator[av.Packet[Any]] = iter(())

    def add_streams(self, output: OutputContainer) -> None:
        streams = self._source.streams
        for stream in (*list_video_streams(self._source), *streams.subtitles, *streams.attachments):
            copy: Any = None
            if stream.type != "attachment" or output.format.name == "matroska":
                with contextlib.suppress(ValueError):  # the container does not support the codec
                    copy = output.add_stream_from_template(stream, opaque=True)
            if copy is not None:
                copy.metadata.update(stream.metadata)
                copy.disposition = stream.disposition
                if stream.cctx and stream.cctx.codec_tag == "hvc1" and output.format.name in ("mp4", "mov"):
                    copy.cctx.codec_tag = "hvc1"  # Apple's players refuse HEVC with FFmpeg's default tag
                if stream.type != "attachment":
                    self._output_streams[stream.index] = copy
            elif stream.type == "video":
                codec_name = stream.cctx.codec.canonical_name if stream.cctx else "unknown"
                raise RtvcError(
                    f"the {codec_name} picture of {self._path} cannot be copied into {output.format.name}. "
                    "Write it in the input's format, or as MKV."
                )
            else:
                self.dropped_stream_count += 1
        output.set_chapters(self._source.chapters())
        self._packets = self._read_packets()

    def _read_packets(self) -> Iterator[av.Packet[Any]]:
        try:
            streams = tuple(self._source.streams[index] for index in self._output_streams)
            yield from (packet for packet in self._source.demux(streams) if packet.size)
        except (av.FFmpegError, OSError) as error:
            raise create_decoding_error(str(self._path), error.strerror) from None

    def copy_packets(self, output: OutputContainer, *, end_seconds: float) -> None:
        """Copy up to the first packet after `end_seconds`, so that the muxer's interleaving buffer stays small."""
        for packet in self._packets:
            timestamp = packet.dts if packet.dts is not None else packet.pts
            if packet.pts is None:  # AVI stores only decoding times
                packet.pts = timestamp
            is_last = timestamp is not None and float(timestamp * packet.time_base) > end_seconds
            packet.stream = self._output_streams[packet.stream_index]
            output.mux(packet)
            if is_last:
                return
