"""The page's live controls in Chromium, against the real engine on JACK and PulseAudio."""

import json
import re
import signal
import urllib.parse
from pathlib import Path

import pytest
import soundfile

from rtvc.session.control_socket import send_control
from rtvc.voice.preferences import load_preferences
from tests.support.panel import click_button, expect, open_page, run_panel_process
from tests.support.servers import get_status, is_converting, wait_until
from tests.support.signals import compute_semitones, measure_median_f0

SPECTROGRAM_HAS_SPEECH = """document.querySelector('#input-spectrogram').getContext('2d').getImageData(0, 0, 360, 96)
    .data.some((value, index) => index % 4 == 1 && value > 150)"""


def start_recording(page):
    click_button(page, "Record")
    expect(page.locator("#recording")).to_contain_text("Recording to")
    return get_status()["recording"]


def test_pitch_slider_changes_the_recorded_f0_and_recordings_end_truthfully(jack, browser, panel, page, speech):
    def record_median_f0():
        path = start_recording(page)
        jack.play(speech)
        click_button(page, "Record")
        expect(page.locator("#recording")).to_have_text(f"Saved {path}")
        return measure_median_f0(soundfile.read(path)[0], 48_000)

    wait_until(is_converting)
    page.get_by_label("Keep my melody").check()
    wait_until(lambda: get_status()["keep_melody"])
    expect(page.locator("#notices")).to_contain_text("digital silence")
    original_f0 = record_median_f0()
    expect(page.locator("#notices")).not_to_contain_text("digital silence")
    assert page.evaluate(SPECTROGRAM_HAS_SPEECH)
    page.get_by_role("slider", name="Pitch").fill("-5")
    wait_until(lambda: get_status()["pitch"] == -5)
    assert compute_semitones(record_median_f0(), original_f0) == pytest.approx(-5, abs=1)

    with open_page(browser, panel.url) as second_tab:
        path = start_recording(page)
        page.get_by_label("Low delay").check()
        wait_until(lambda: load_preferences().devices.get("latency") == "low")
        expect(second_tab.locator("#recording")).to_have_text(f"Recording to {path}")
        click_button(second_tab, "Record")
        expect(page.locator("#recording")).to_have_text(f"Saved {path}")
        path = start_recording(page)
        click_button(page, "Stop")
        for tab in (page, second_tab):
            expect(tab.locator("#recording")).to_have_text(f"Saved {path}")
    assert len(list(Path("music/rtvc").iterdir())) == 4
    expect(page.locator("#notices")).to_be_hidden()


def test_the_header_shows_one_true_state_through_bypass_suspension_exit_and_restart(jack, browser, panel):
    with open_page(browser, panel.url, viewport={"width": 440, "height": 500}) as page:
        state, warning = page.locator("#state"), page.locator("#bypass-warning")
        expect(state).to_have_text("Converting")
        assert state.bounding_box()["height"] < 35
        assert page.evaluate("document.documentElement.scrollWidth") <= 440
        click_button(page, "Bypass")
        expect(state).to_have_text("Bypass")
        expect(warning).to_be_visible()
        click_button(page, "Mute")
        expect(state).to_have_text("Muted (Bypass is on)")
        expect(warning).to_be_hidden()
        page.evaluate("scrollTo(0, 1e4)")
        expect(state).to_be_in_viewport(ratio=1)
        expect(page).to_have_title(re.compile("^Muted"))
        click_button(page, "Mute")
        click_button(page, "Stop")
        expect(state).to_have_text("Stopped")
        expect(page.locator("#bypass")).to_be_disabled()
        expect(page.locator("#bypass")).to_have_attribute("aria-pressed", "false")
        click_button(page, "Start")
        expect(state).to_have_text("Converting")

        panel.process.send_signal(signal.SIGSTOP)
        try:
            click_button(page, "Mute")
            expect(state).to_have_text("Not responding")
            expect(page.locator("#request-error")).to_contain_text("not responding")
        finally:
            panel.process.send_signal(signal.SIGCONT)
        expect(state).to_have_text("Muted")

        click_button(page, "Mute")
        click_button(page, "Bypass")
        start_recording(page)
        expect(warning).to_be_visible()
        panel.process.terminate()
        expect(state).to_have_text("Closed")
        expect(page.locator("[aria-pressed=true]")).to_have_count(0)
        expect(page.locator("button:enabled:visible, input:enabled:visible, select:enabled")).to_have_count(0)
        for selector in ("#bypass-warning", "#notices"):
            expect(page.locator(selector)).to_be_hidden()
        expect(page.locator("#recording")).to_be_empty()
        expect(page.locator("#load")).to_have_text("–")
        assert page.locator("#input_db").evaluate("meter => meter.value") == -70
        assert panel.process.wait(30) == 0

        with run_panel_process("--port", str(urllib.parse.urlsplit(panel.url).port)):
            expect(page.locator("#engine-error")).to_contain_text("Open the new address shown in its terminal")
            page.reload()
            expect(page.locator("body")).to_contain_text("Open the whole address shown in the terminal")


def test_quick_slider_steps_survive_late_replies_and_settings_belong_to_their_voice(page):
    expect(page.locator("#engine-error")).to_contain_text("No microphone was found")
    expect(page.locator("#power")).to_have_text("Start")
    page.evaluate("""() => {
        const originalFetch = fetch;
        window.fetch = async (...request) => {
            const response = await originalFetch(...request);
            await new Promise((resolve) => setTimeout(resolve, window.replyDelayMs));
            return response;
        };
        window.replyDelayMs = 1500;
    }""")
    pitch = page.get_by_role("slider", name="Pitch")
    expect(pitch).to_have_attribute("max", "24")
    pitch.focus()
    for _ in range(10):
        page.keyboard.press("ArrowRight", delay=60)
    page.evaluate("window.replyDelayMs = 0")
    wait_until(lambda: get_status()["pitch"] == 5)
    expect(pitch).to_have_value("5")
    page.get_by_role("radio", name="john").check()
    expect(pitch).to_have_value("0")
    send_control("voice", "ljspeech")
    expect(page.get_by_role("radio", name="ljspeech")).to_be_checked()
    expect(pitch).to_have_value("5")
    assert load_preferences().get_settings().pitch == 5

    Path("home/remembered.json").write_text(damaged_text := '{"voices": {"john": ')
    click_button(page, "Mute")
    wait_until(lambda: get_status()["mute"])
    click_button(page, "Reset")
    expect(pitch).to_have_value("0")
    wait_until(Path("home/remembered.damaged.json").exists)
    assert Path("home/remembered.damaged.json").read_text() == damaged_text
    assert json.loads(wait_until(lambda: next(Path("home").glob("remembered.json"), None)).read_text())["version"] == 1


def test_the_virtual_microphone_exists_once_ticked_and_is_silent_once_unticked(pulse, page, speech):
    checkbox = page.get_by_label("Send to a virtual microphone")
    expect(page.locator("#state")).to_have_text("Converting")
    click_button(page, "Stop")
    expect(page.locator("#state")).to_have_text("Stopped")
    checkbox.check()
    expect(page.locator("#virtual-mic-hint")).to_be_visible()
    assert "rtvc_mic" in pulse.list_names("source")
    click_button(page, "Start")
    expect(page.locator("#state")).to_have_text("Converting")
    click_button(page, "Mute")
    expect(page.locator("#state")).to_have_text("Muted")
    checkbox.uncheck()
    expect(page.locator("#virtual-mic-hint")).to_be_hidden()
    expect(page.locator("#state")).to_have_text("Muted")
    microphone_samples, call_samples = pulse.play(speech[:24_000], 48_000, "microphone", "rtvc_mic")
    assert microphone_samples.any()
    assert call_samples.size > 0
    assert not call_samples.any()
