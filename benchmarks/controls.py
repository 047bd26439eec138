"""Start-up time and control latency, through a real JACK server and Chromium. Linux only; needs the `dev` extra.

    python benchmarks/controls.py

A control is timed from the key, click or command to the change arriving at rtvc's output port. Voices are switched
once the session has cached their decoded copies.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

warnings.filterwarnings("ignore", "pkg_resources")
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import psutil
import pytest
from scipy import ndimage

from tests.support.panel import launch_chromium, open_page, run_panel_process
from tests.support.servers import NULL_STREAMS, RTVC, Jack, get_status, has_cached_voices, is_converting, wait_until
from tests.support.signals import synthesize_vowel

VOWEL = synthesize_vowel(180, 2.5, Jack.rate)
SET_PITCH_SCRIPT = """{
    const slider = document.querySelector('[data-parameter=pitch]');
    slider.value = 3;
    slider.dispatchEvent(new Event('input'));
}"""


def measure_control_latency_ms(jack, apply_control, find_changed_samples):
    """`find_changed_samples(output, start_index)` returns a mask of the samples that show the control's effect."""
    recorded = []
    player = threading.Thread(target=lambda: recorded.append(jack.play(VOWEL)))
    player.start()
    time.sleep(1.2)
    start_index = jack.position
    apply_control()
    player.join()
    return 1000 * np.argmax(find_changed_samples(recorded[0], start_index)[start_index:]) / jack.rate


def find_silent_samples(output, start_index):
    return ndimage.maximum_filter1d(np.abs(output), 480, origin=-240) == 0


def find_aperiodic_samples(output, start_index):
    """The steady output repeats at its period until its pitch or its voice changes."""
    lags, window = np.arange(100, 700), np.arange(start_index - 2000, start_index)
    lag = lags[np.argmin([np.square(output[window] - output[window - lag]).sum() for lag in lags])]
    error = ndimage.uniform_filter1d(np.square(output - np.roll(output, lag)), 480, origin=239)
    return error > 0.5 * np.square(output[window]).mean()


def measure_memory_megabytes():
    return sum(p.memory_info().rss for p in psutil.Process().children(recursive=True) if "python" in p.name()) / 2**20


def time_first_run():
    with tempfile.TemporaryDirectory() as cache_directory:
        start_time = time.monotonic()
        with subprocess.Popen(
            [*RTVC, "live"], env=os.environ | {"NUMBA_CACHE_DIR": cache_directory}, **NULL_STREAMS
        ) as process:
            wait_until(lambda: "load" in get_status())
            print(f"rtvc live converts after {time.monotonic() - start_time:.1f} s the first time")
            process.terminate()


def time_live(jack):
    start_time = time.monotonic()
    with subprocess.Popen([*RTVC, "live"], **NULL_STREAMS) as process:
        wait_until(lambda: "load" in get_status())
        print(f"rtvc live converts after {time.monotonic() - start_time:.2f} s")
        wait_until(has_cached_voices)
        time.sleep(1)
        print(f"its processes hold {measure_memory_megabytes():.0f} MB")
        delay = measure_control_latency_ms(
            jack, lambda: subprocess.run([*RTVC, "ctl", "mute"], **NULL_STREAMS), find_silent_samples
        )
        print(f"rtvc ctl mute reaches the output after {delay:.0f} ms")
        process.terminate()


def time_panel(jack, browser):
    start_time = time.monotonic()
    with run_panel_process("--margin-ms", "1") as panel, open_page(browser, panel.url) as page:
        page.wait_for_selector(".card input:checked")
        print(f"the page is usable after {time.monotonic() - start_time:.2f} s")
        wait_until(is_converting)
        wait_until(has_cached_voices)
        time.sleep(2)
        for name, script, find_changed in [
            ("a new voice", "document.querySelector('[value=john]').click()", find_aperiodic_samples),
            ("a recent voice", "document.querySelector('[value=ljspeech]').click()", find_aperiodic_samples),
            ("a voice pointed at first", "document.querySelector('[value=cori]').click()", find_aperiodic_samples),
            ("pitch", SET_PITCH_SCRIPT, find_aperiodic_samples),
            ("mute", "document.querySelector('#mute').click()", find_silent_samples),
        ]:
            if "cori" in script:
                page.hover("[value=cori]")
            latency_ms = measure_control_latency_ms(jack, lambda s=script: page.evaluate(s), find_changed)
            print(f"{name} reaches the output after {latency_ms:.0f} ms")
        print(f"with {get_status()['dropouts']} dropouts")


def main():
    with tempfile.TemporaryDirectory() as home, contextlib.chdir(home), Jack(pytest.MonkeyPatch()) as jack:
        os.environ["RTVC_HOME"] = home
        time_first_run()
        time_live(jack)
        with launch_chromium() as browser:
            time_panel(jack, browser)


if __name__ == "__main__":
    main()
