"""The worker and the output schedulers on a simulated clock."""

import threading

import numpy as np
import pytest

from rtvc.engine.callbacks import InputPort, OutputPort, create_duplex_callback
from rtvc.engine.drift_controller import UPDATE_SECONDS, DriftController
from rtvc.engine.output_writer import OutputWriter
from tests.support.signals import measure_level_dbfs
from tests.support.simulation import SimulatedDevices, measure_max_step

MAX_SMOOTH_STEP = 0.05  # between samples of the simulated tone, unless it clicks
BLOCK_SECONDS = 128 / 48_000


@pytest.mark.parametrize("drift_ppm", [-300, 300])
def test_drift_control_holds_for_eight_hours_of_varying_drift(drift_ppm):
    controller, error, max_error = DriftController(), 0.0, 0.0
    steps = np.arange(round(8 * 3600 / UPDATE_SECONDS))
    drifts, noise = drift_ppm * 1e-6 * np.cos(steps / 9000), np.random.default_rng(0).normal(0, 2e-4, len(steps))
    for drift, measurement_noise in zip(drifts.tolist(), noise.tolist(), strict=True):
        error += (controller.ratio_correction - 1 + drift) * UPDATE_SECONDS
        controller.update(error + measurement_noise)
        max_error = max(max_error, abs(error))
    assert max_error < 0.0015


@pytest.mark.parametrize(
    ("drift_ppm", "sample_rates", "block_lengths", "hop_length"),
    [(300, (48_000, 48_000), (128, 128), 480), (-300, (44_100, 16_000), (441, 64), 1)],
)
def test_latency_is_constant_across_clocks_rates_and_blocks(drift_ppm, sample_rates, block_lengths, hop_length):
    devices = SimulatedDevices(
        sample_rates, block_lengths, drift_ppm=drift_ppm, jitter_seconds=0.001, hop_length=hop_length
    )
    devices.run(2)
    latencies = []
    for _ in range(40):
        assert measure_max_step(devices.run(1)) < MAX_SMOOTH_STEP
        latencies.append(devices.measure_latency())
    assert np.ptp(latencies) < 0.003
    assert devices.worker.dropout_count == 0
    reported = devices.scheduler.ring_latency_seconds + devices.scheduler.resampler_latency_seconds
    assert latencies[-1] == pytest.approx(reported + block_lengths[0] / sample_rates[0], abs=0.001)


@pytest.mark.parametrize(("period", "gathering_length"), [(128, 448), (240, 240), (480, 0), (512, 448), (441, 477)])
def test_a_shared_clock_costs_only_the_gathering_of_a_hop(period, gathering_length):
    """Changing the block length from `period` to 480 takes at least 480 - gcd(480, period) samples."""
    devices = SimulatedDevices(block_lengths=(period, period), duplex=True, hop_length=480)
    devices.processor.load = 0.15
    assert measure_max_step(devices.run(3)[4800:]) < MAX_SMOOTH_STEP
    assert devices.measure_latency() == pytest.approx((period + gathering_length) / 48_000, abs=1e-5)
    assert devices.scheduler.ring_latency_seconds == gathering_length / 48_000
    assert devices.processor.call_count <= 301


def test_separate_devices_gain_from_a_period_that_equals_the_hop():
    latencies = []
    for hop_length in (1, 480):
        devices = SimulatedDevices(block_lengths=(480, 480), drift_ppm=100, hop_length=hop_length)
        devices.run(3)
        latencies.append(devices.measure_latency())
    assert latencies[1] == pytest.approx(latencies[0], abs=1e-4)


def test_one_late_block_is_concealed_and_leaves_the_latency():
    devices = SimulatedDevices(duplex=True, hop_length=480)
    devices.run(2)
    expected_latency, earlier_count = devices.measure_latency(), devices.scheduler.writer.concealed_count
    devices.processor.load, late_output = 0.4, devices.run(0.1)
    late_output = np.concatenate([late_output, devices.run(0.01)])
    devices.processor.load = 0
    output = np.concatenate([late_output, devices.run(1.5)])
    assert devices.scheduler.writer.concealed_count == earlier_count + 1
    assert np.abs(output[480:] - output[:-480]).max() < 0.02  # the tone's period
    assert devices.worker.dropout_count == 0
    assert devices.measure_latency() == pytest.approx(expected_latency, abs=1e-5)


@pytest.mark.parametrize(("duplex", "load", "added_seconds"), [(True, 0.3, 2 * BLOCK_SECONDS), (False, 0.55, 0.004)])
def test_a_slow_worker_gets_more_latency_instead_of_dropouts_until_a_pause(duplex, load, added_seconds):
    devices = SimulatedDevices(duplex=duplex, hop_length=480)
    devices.run(2)
    initial_latency, devices.processor.load = devices.measure_latency(), load
    assert measure_max_step(devices.run(1)) < MAX_SMOOTH_STEP
    concealed_count = devices.scheduler.writer.concealed_count
    devices.run(2)
    assert devices.scheduler.writer.concealed_count == concealed_count
    devices.processor.load = 0
    devices.run(6)
    assert devices.measure_latency() == pytest.approx(initial_latency + added_seconds, abs=1e-4)
    devices.processor.gain = 0
    devices.run(0.05)
    devices.processor.gain = 1
    devices.run(1.1)
    assert devices.measure_latency() == pytest.approx(initial_latency, abs=1e-4)
    assert devices.worker.dropout_count == 0


@pytest.mark.parametrize("duplex", [False, True])
def test_the_reserve_for_loading_causes_no_dropout(duplex):
    devices = SimulatedDevices(duplex=duplex, hop_length=480)
    devices.run(2)
    initial_latency = devices.measure_latency()
    devices.worker.margin_controller.reserve_for_loading()
    assert measure_max_step(devices.run(1.1)) < MAX_SMOOTH_STEP
    assert devices.measure_latency() > initial_latency + 0.003
    assert devices.worker.dropout_count == 0


def test_an_xrun_adds_a_period_so_that_the_callback_never_waits_again():
    devices = SimulatedDevices(duplex=True, hop_length=480)
    devices.run(2)
    initial_latency = devices.measure_latency()
    devices.worker.input_port.xrun_count += 1
    devices.run(15)
    assert devices.measure_latency() == pytest.approx(initial_latency + BLOCK_SECONDS, abs=1e-5)
    assert devices.scheduler.port.wait_seconds == 0


@pytest.mark.parametrize("has_worker", [True, False])
def test_a_duplex_callback_waits_for_its_own_input_until_the_deadline(has_worker):
    def copy_input():
        input_port.wakeups.get()
        writer.write(input_port.ring.read(0, 128)[:, 0].copy())

    input_port, output_port = InputPort(48_000, 1), OutputPort(48_000, 1)
    writer, output = OutputWriter(output_port), np.full(128, np.nan, np.float32)
    writer.seek(0)
    output_port.wait_seconds = 60 if has_worker else 0.01
    if has_worker:
        threading.Thread(target=copy_input).start()
    callback = create_duplex_callback(input_port, output_port)
    callback(np.ones(128, np.float32).tobytes(), output.data.cast("B"), 128, None, None)
    assert output[-1] == has_worker


@pytest.mark.parametrize("seconds", [0.03, 0.4, 2.5])
@pytest.mark.parametrize(
    ("stalled", "duplex"),
    [("worker", True), ("worker", False), ("input", False), ("output", False), ("worker input output", False)],
)
def test_a_stall_is_faded_and_counted_and_adds_no_latency(stalled, duplex, seconds):
    devices = SimulatedDevices(duplex=duplex)
    devices.run(2)
    expected_latency = devices.measure_latency()
    output = np.concatenate([devices.run(0.1), devices.run(seconds, stalled=stalled.split()), devices.run(1)])
    if " " not in stalled:  # when everything stops at once, there is no output in which to fade
        assert measure_max_step(output) < MAX_SMOOTH_STEP
        assert devices.worker.dropout_count > 0
    assert measure_level_dbfs(devices.run(1)) > -10
    assert devices.measure_latency() == pytest.approx(expected_latency, abs=0.003)


def test_a_dead_worker_leaves_silence():
    devices = SimulatedDevices()
    devices.run(1)
    assert not devices.run(3, stalled={"worker"})[2400:].any()


@pytest.mark.parametrize("duplex", [False, True])
def test_callbacks_in_bursts_get_a_longer_buffer(duplex):
    devices = SimulatedDevices(burst_length=8, duplex=duplex, hop_length=480)
    devices.run(4)
    earlier_count = devices.worker.dropout_count
    assert measure_max_step(devices.run(5)) < MAX_SMOOTH_STEP
    assert devices.worker.dropout_count == earlier_count


def test_the_latency_returns_when_the_bursts_end():
    devices = SimulatedDevices((48_000, 48_000), (64, 64), burst_length=4, duplex=True)
    devices.run(3)
    assert devices.scheduler.ring_latency_seconds > 0.006
    devices.burst_length = 2
    devices.run(3)
    assert devices.scheduler.ring_latency_seconds < 0.003


def test_compute_fraction_falls_before_a_dropout_and_recovers():
    devices = SimulatedDevices()
    devices.run(2)
    devices.processor.load = 0.85
    devices.run(2)
    assert devices.processor.compute_fraction < 1
    assert devices.worker.load < 0.6
    assert devices.worker.dropout_count == 0
    devices.processor.load = 0.05
    devices.run(2)
    assert devices.processor.compute_fraction == 1


@pytest.mark.parametrize("duplex", [False, True])
def test_an_overloaded_worker_accumulates_no_latency(duplex):
    devices = SimulatedDevices(duplex=duplex)
    devices.run(2)
    expected_latency, devices.processor.load = devices.measure_latency(), 4
    assert measure_max_step(devices.run(5)) < MAX_SMOOTH_STEP
    assert devices.worker.dropout_count > 0
    devices.processor.load = 0
    devices.run(13)  # the tone has no pause in which the margin could fall earlier
    assert devices.measure_latency() == pytest.approx(expected_latency, abs=0.003)


def test_a_late_callback_is_an_xrun_where_the_driver_reports_none():
    port = InputPort(48_000, 1, iter([0, 0.01, 0.02, 0.07, 0.08]).__next__)
    port.xrun_interval = 0.04
    for _ in range(4):
        port.callback(bytes(4 * 480), 480, None, 0)
    assert port.xrun_count == 1
