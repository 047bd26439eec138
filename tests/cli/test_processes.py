"""Commands that need a process of their own: pipes, signals and installation."""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtvc
from tests.support.media import decode_samples, run_ffmpeg, write_wav
from tests.support.signals import RATE, measure_level_dbfs, measure_peak_correlation

ROOT = Path(__file__).parents[2]
RTVC = sys.executable, "-m", "rtvc"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def start_command(*arguments):
    """A background job ignores SIGINT and nohup ignores SIGHUP, which a child would inherit."""
    return subprocess.Popen(["env", "--default-signal", *RTVC, *arguments], **PIPES)


@pytest.fixture
def wav_stream(sample):
    return run_ffmpeg("-i", write_wav(Path("a.wav"), sample, RATE, "PCM_16"), "-f", "wav", "-")


def test_a_pipe_sounds_before_its_input_ends(voice, wav_stream):
    with start_command("convert", "-", "--out", "-") as process:
        process.stdin.write(wav_stream[:RATE])  # half a second
        process.stdin.flush()
        first_bytes = b""
        while len(first_bytes) < RATE // 2:
            assert select.select([process.stdout], [], [], 120)[0]
            first_bytes += os.read(process.stdout.fileno(), RATE) or pytest.fail(process.stderr.read().decode())
        other_bytes, _ = process.communicate(wav_stream[RATE:], timeout=120)
    assert process.returncode == 0
    Path("out.bin").write_bytes(first_bytes + other_bytes)
    expected = rtvc.convert(voice, soundfile.read("a.wav")[0], RATE)
    np.testing.assert_allclose(decode_samples("out.bin", RATE), expected, atol=2e-4)


def test_a_closed_output_pipe_ends_the_command_quietly(wav_stream):
    with start_command("convert", "-", "--out", "-") as process:
        process.stdin.write(wav_stream[:RATE])
        process.stdin.flush()
        process.stdout.close()
        assert process.wait(120) == 1  # although the input is still open
        assert b"Error" not in process.stderr.read()


def test_repeated_signals_end_a_conversion_without_a_trace(wav_stream):
    with start_command("convert", "-", "--out", "out/b.wav") as process:
        process.stdin.write(wav_stream[:RATE])
        process.stdin.flush()
        deadline = time.monotonic() + 120
        while not any(path.stat().st_size for path in Path("out").glob(".*")):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGINT, signal.SIGTERM):
            process.send_signal(number)
            time.sleep(0.002)
        assert process.wait(30) == 130
        assert process.stderr.read().splitlines()[-1:] == [b"rtvc: interrupted."]
    assert not list(Path("out").iterdir())


def test_ctrl_c_during_imports_gives_no_traceback():
    command = [
        "env",
        "--default-signal",
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "rtvc",
        "convert",
        "-",
        "--out",
        "-",
    ]
    with subprocess.Popen(command, **PIPES) as process:
        while b"numpy" not in (process.stderr.readline() or pytest.fail("numpy was never imported")):
            pass
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130


@pytest.mark.parametrize(("command", "status"), [(["voices"], 0), (["ctl", "mute"], 1), (["--version"], 0)])
def test_light_commands_do_not_load_llvm(command, status):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rtvc", *command], text=True, capture_output=True
    )
    assert result.returncode == status
    assert "| rtvc" in result.stderr
    assert " llvmlite" not in result.stderr


@pytest.mark.parametrize("command", ["live", "devices"])
def test_no_device_points_to_the_demo(command):
    result = subprocess.run([*RTVC, command], capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=120)
    assert result.returncode == 1
    assert "rtvc demo" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_a_full_disk_behind_standard_output_gives_one_line():
    with open("/dev/full", "w") as full:
        result = subprocess.run([*RTVC, "voices", "--json"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "rtvc: input or output failed: No space left on device.\n")


def test_run_live_profiles_without_a_device():
    command = [sys.executable, ROOT / "run_live.py", "--profile"]
    stdout = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "mouth to ear" in stdout
    assert "assumed" in stdout


def test_the_wheel_runs_the_demo_on_its_own(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size <= 60e6
    shutil.unpack_archive(wheel, tmp_path, "zip")
    assert (tmp_path / "rtvc/py.typed").exists()
    program = f"""
import sys
from rtvc.cli.main import main
from rtvc.core.paths import MODELS_DIRECTORY
assert MODELS_DIRECTORY.is_relative_to({str(tmp_path)!r})
assert main(["demo"]) == 0
assert "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    original, converted = (soundfile.read(f"rtvc-demo/{name}.wav")[0] for name in ("before", "after"))
    assert measure_level_dbfs(converted) == pytest.approx(measure_level_dbfs(original), abs=4)
    assert measure_peak_correlation(original, converted) < 0.3
