"""The latency budget and the CPU times of one configuration."""

import math
import time

import msgspec
import numpy as np

from rtvc.conversion.converter import Converter
from rtvc.core.array_types import Floats
from rtvc.core.errors import RtvcError
from rtvc.dsp.resampling import Resampler
from rtvc.engine.messages import DesiredState
from rtvc.profiling.stage_timing import Timings
from rtvc.session.status import SessionStatus
from rtvc.session.supervisor import Supervisor
from rtvc.settings.schema import Settings

TYPICAL_BLOCK_SECONDS = 128 / 48_000
_OBSERVATION_SECONDS = 3
_WAKEUP_MS = 3  # allowed for the system to schedule the worker


class Percentiles(msgspec.Struct):
    p50: float
    p99: float
    worst: float


class Recommendation(msgspec.Struct):
    margin_ms: float


class ProfileReport(msgspec.Struct, omit_defaults=True):
    """The field names are the keys of `rtvc profile --json`."""

    devices: list[str]  # input and output; empty if their latencies are assumed
    sample_rate: int
    delays_ms: dict[str, float]
    total_ms: float
    frame_ms: float
    stages_us: dict[str, Percentiles]
    rtf: float
    blocks: int
    missed_deadlines: int
    recommended: Recommendation
    loopback_ms: float | None = None


def observe_devices(settings: Settings) -> SessionStatus:
    """Return the status after a few muted seconds on the real devices."""
    with Supervisor(DesiredState(settings, muted=True)) as supervisor:
        supervisor.wait_until_started()
        time.sleep(_OBSERVATION_SECONDS)
        status = supervisor.get_status()
    if status.error or not status.has_meters:
        raise RtvcError(status.error or "the devices opened but delivered no audio. Choose others: rtvc devices")
    return status


def _assume_device_latencies_ms(settings: Settings, sample_rate: int) -> dict[str, float]:
    """Return what `DeviceStreams.get_latencies_ms` would on separate devices that buffer one block each."""
    block_ms = settings.buffer_ms or 1000 * TYPICAL_BLOCK_SECONDS
    return {
        "input device": block_ms,
        "rings": block_ms + settings.effective_margin_ms,
        "clock matching": 1000 * Resampler(sample_rate, sample_rate, adjustable=True).latency_seconds,
        "output device": block_ms,
    }


def _recommend_margin(settings: Settings, blocks_us: Floats, dropout_count: int) -> Recommendation:
    """Allow twice the p99.9 block time plus the wake-up, and at least double the margin after a dropout."""
    margin_ms = _WAKEUP_MS + 2 * float(np.percentile(blocks_us, 99.9)) / 1000
    return Recommendation(math.ceil(2 * max(margin_ms, 2 * settings.effective_margin_ms if dropout_count else 0)) / 2)


def build_report(
    settings: Settings, converter: Converter, timings: Timings, status: SessionStatus | None, audio_seconds: float
) -> ProfileReport:
    """`status` comes from `observe_devices`, or is None if no device was used."""
    assumed_latencies = _assume_device_latencies_ms(settings, converter.sample_rate) | converter.latencies_ms
    latencies = (status.delays_ms if status else None) or assumed_latencies
    dropout_count = status.dropouts if status else 0
    late_count = status.dropouts + (status.concealed_blocks or 0) if status else 0
    return ProfileReport(
        devices=[status.input, status.outputs[0]] if status and status.input and status.outputs else [],
        sample_rate=converter.sample_rate,
        delays_ms={name: round(milliseconds, 2) for name, milliseconds in latencies.items()},
        total_ms=round(sum(latencies.values()), 1),
        frame_ms=round(1000 * converter.hop_seconds),
        stages_us={
            stage: Percentiles(*(round(float(value), 1) for value in np.percentile(times, (50, 99, 100))))
            for stage, times in timings.stages_us.items()
        },
        rtf=round(float(timings.blocks_us.sum()) / 1e6 / audio_seconds, 4),
        blocks=len(timings.blocks_us),
        missed_deadlines=int((timings.blocks_us > 1000 * settings.effective_margin_ms).sum()) + late_count,
        recommended=_recommend_margin(settings, timings.blocks_us, dropout_count),
    )
