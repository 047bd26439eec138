"""Two sound cards and a worker on a simulated clock. The input is a tone, whose phase gives the true latency."""

import numpy as np

from rtvc.dsp.downmix import Downmix
from rtvc.engine.callbacks import InputPort, OutputPort
from rtvc.engine.output_scheduler import DriftCompensatingScheduler, SharedClockScheduler
from rtvc.engine.worker import Worker

TONE_HZ, MARKER_HZ = 100, 1  # the faint, slow marker makes the latency unambiguous
MARGIN_SECONDS = 0.0045
_INPUT, _OUTPUT = 0, 1


def measure_max_step(samples):
    return np.abs(np.diff(samples)).max()


class PassthroughProcessor:
    """Takes `load` of real time at full compute, and multiplies its input by `gain`."""

    advance_length = 0

    def __init__(self, devices, block_length):
        self.compute_fraction, self.load, self.gain, self.call_count = 1.0, 0.0, 1.0, 0
        self._devices, self.block_length = devices, block_length

    def process(self, block):
        assert len(block) % self.block_length == 0
        self.call_count += 1
        seconds = len(block) / self._devices.sample_rates[_INPUT]
        self._devices.advance_clock(seconds * self.load * (0.3 + 0.7 * self.compute_fraction))
        return block * np.float32(self.gain)


class SimulatedDevices:
    """Pairs hold the input's value, then the output's. With `duplex`, the output is read when its wait ends."""

    def __init__(
        self,
        sample_rates=(48_000, 48_000),
        block_lengths=(128, 128),
        *,
        drift_ppm=0,
        jitter_seconds=0.0,
        burst_length=1,
        duplex=False,
        hop_length=1,
    ):
        self.sample_rates, self._block_lengths, self._now = sample_rates, block_lengths, 0.0
        self._true_rates = sample_rates[_INPUT] * (1 + drift_ppm / 1e6), sample_rates[_OUTPUT]
        self._jitter_seconds, self.burst_length = jitter_seconds, burst_length
        self._output_offset_seconds = 0.0 if duplex else 0.001
        self._block_counts, self._stalled, self._played_blocks = [0, 0], set(), []
        self._random = np.random.default_rng(0)
        self._input_port = InputPort(sample_rates[_INPUT], 1, self.get_time)
        self._output_port = OutputPort(sample_rates[_OUTPUT], 1, self.get_time)
        self._due_times = [self._get_due_time(_INPUT), self._get_due_time(_OUTPUT)]
        self.scheduler = (
            SharedClockScheduler(self._output_port, 0)
            if duplex
            else DriftCompensatingScheduler(self._output_port, MARGIN_SECONDS, sample_rates[_INPUT])
        )
        self.processor = PassthroughProcessor(self, hop_length)
        downmix = Downmix("simulated input", channels=1, sample_rate=sample_rates[_INPUT])
        self.worker = Worker(
            self.processor,
            self._input_port,
            [self.scheduler],
            downmix,
            margin_seconds=MARGIN_SECONDS,
            clock=self.get_time,
        )

    def get_time(self):
        return self._now

    def _get_due_time(self, side):
        block_count = (self._block_counts[side] // self.burst_length + 1) * self.burst_length
        seconds = block_count * self._block_lengths[side] / self._true_rates[side]
        return (
            seconds
            + self._random.uniform(0, self._jitter_seconds)
            + (self._output_offset_seconds + self._output_port.wait_seconds) * side
        )

    def _run_callback(self, side):
        length = self._block_lengths[side]
        if side == _INPUT and "input" not in self._stalled:
            times = (self._block_counts[side] * length + np.arange(length)) / self._true_rates[side]
            tone = 0.5 * np.sin(2 * np.pi * TONE_HZ * times) + 0.05 * np.sin(2 * np.pi * MARKER_HZ * times)
            self._input_port.callback(tone.astype(np.float32).tobytes(), length, None, None)
        elif side == _OUTPUT and "output" not in self._stalled:
            block = np.full(length, np.nan, np.float32)
            self._output_port.callback(block.data.cast("B"), length, None, None)
            self._played_blocks.append(block)
        self._block_counts[side] += 1
        self._due_times[side] = self._get_due_time(side)

    def advance_clock(self, seconds):
        end_time = self._now + seconds
        while (due_time := min(self._due_times)) <= end_time:
            self._now = max(self._now, due_time)
            self._run_callback(self._due_times.index(due_time))
        self._now = end_time

    def run(self, seconds, stalled=()):
        """Return what was played. `stalled` may name "worker", "input" and "output"; a stalled device loses samples."""
        self._stalled, self._played_blocks, end_time = set(stalled), [np.zeros(0, np.float32)], self._now + seconds
        while self._now < end_time:
            self.advance_clock(max(min(self._due_times) - self._now, 0) + 1e-9)
            if "worker" not in self._stalled and not self._input_port.wakeups.empty():
                self._input_port.wakeups.get()
                self.worker.step()
        self._last_output = np.concatenate(self._played_blocks)
        return self._last_output

    def measure_latency(self):
        """Return the seconds from capture to playback, each callback's block included, over the last second played."""
        sample_rate = self.sample_rates[_OUTPUT]
        output = self._last_output[-sample_rate:]
        end_position = (self._block_counts[_OUTPUT] + 1) * self._block_lengths[_OUTPUT]
        times = np.arange(end_position - len(output), end_position) / sample_rate + self._output_offset_seconds
        basis = [wave(2 * np.pi * hz * times) for hz in (MARKER_HZ, TONE_HZ) for wave in (np.sin, np.cos)]
        sine, cosine, *_ = np.linalg.lstsq(np.transpose(basis), output)[0]
        return np.arctan2(-cosine, sine) / (2 * np.pi * MARKER_HZ)
