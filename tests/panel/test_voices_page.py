"""Training, managing and trying voices in Chromium."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import psutil
import soundfile

from rtvc.audio_io.reader import read_audio
from rtvc.voice.library import describe_voice
from rtvc.voice.metadata import read_metadata
from tests.support.media import probe_media, run_ffmpeg
from tests.support.panel import click_button, drop_files, expect, list_temporary_files, open_page
from tests.support.servers import get_status, is_converting, wait_until
from tests.support.signals import RATE, measure_envelope_delay, measure_peak_correlation

SMALL_VOICE_PATH = Path(__file__).parents[1] / "formats/2-any-speaker.rtvc"


def write_recording(path, samples):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)


def save_voice(name):
    Path("home/voices").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(SMALL_VOICE_PATH, f"home/voices/{name}.rtvc")


def submit_rename(page, name, new_name):
    click_button(page, f"Rename {name}")
    page.locator("#confirmation input").fill(new_name)
    page.keyboard.press("Enter")


def get_speech_seconds(name):
    return read_metadata(Path(f"home/voices/{name}.rtvc")).speech_seconds


def test_training_from_drops_reports_errors_in_the_dialog_and_extends_the_voice(page, sample):
    name = "Tom &amp; Zoë"
    write_recording("short/brief.flac", sample[:RATE])
    Path("short/<b>bad.wav").write_text("not a recording")
    write_recording("sessions/day1/take1.flac", sample[: 2 * RATE])
    write_recording("sessions/day2/take1.flac", sample[2 * RATE : 3 * RATE])
    click_button(page, "New voice")
    drop_files(page, "recordings", "short")
    expect(page.locator("#studio-message")).to_contain_text("2 recordings chosen")
    page.get_by_label("Name", exact=True).fill(name)
    page.keyboard.press("Enter")
    expect(page.locator("#studio .task.error")).to_contain_text("of usable speech")
    expect(page.locator("#studio .task.error")).to_contain_text("read short/<b>bad.wav")
    expect(page.get_by_label("Name", exact=True)).to_have_value(name)
    drop_files(page, "recordings", "sessions")
    expect(page.locator("#training")).to_contain_text(f"Ready: “{name}”")
    expect(page.locator("#studio")).to_be_hidden()
    click_button(page, "Use it")
    wait_until(lambda: get_status()["voice"] == name)

    initial_seconds = get_speech_seconds(name)
    expect(page.locator(".card", has_text=name).locator("details")).to_contain_text(
        f"{initial_seconds:.0f} s of speech"
    )
    write_recording("more.flac", sample[3 * RATE :])
    click_button(page, f"Add recordings {name}")
    page.locator("#recordings").set_input_files("more.flac")
    expect(page.locator("#studio")).to_be_hidden()
    assert get_speech_seconds(name) > initial_seconds + 1
    click_button(page, f"Delete {name}")
    click_button(page, "Delete")
    expect(page.locator("#training")).to_be_hidden()
    assert [path for path in list_temporary_files() if path.suffix == ".flac"] == []


def test_the_second_speaker_of_an_upload_can_be_trained_as_a_further_voice(speakers, page):
    clips = [
        read_audio(path, sample_rate=RATE)[0]
        for speaker, clip_count in (("bdl", 12), ("slt", 7))
        for path in sorted((speakers / speaker / "train").iterdir())[:clip_count]
    ]
    write_recording("podcast.wav", np.concatenate(clips))
    click_button(page, "New voice")
    page.get_by_label("Name", exact=True).fill("Host")
    page.locator("#recordings").set_input_files("podcast.wav")
    page.get_by_role("button", name="Also train speaker 2").click()
    expect(page.locator("#training")).to_contain_text("Ready: “Host (speaker 2)”")
    assert describe_voice("Host")["pitch_hz"] < 140
    assert describe_voice("Host (speaker 2)")["pitch_hz"] > 160
    click_button(page, "Dismiss")
    wait_until(lambda: not list_temporary_files())


def test_training_reserves_its_name_runs_at_low_priority_and_can_be_cancelled(panel, page, sample):
    def find_job_process():
        server = psutil.Process(panel.process.pid)
        return next((child for child in server.children() if child.nice() > server.nice()), None)

    save_voice("other")
    write_recording("long.wav", np.tile(sample, 100))
    click_button(page, "Refresh")
    expect(page.locator("#refresh")).not_to_have_attribute("aria-busy", "true")
    click_button(page, "New voice")
    page.get_by_label("Name", exact=True).fill("Clash")
    page.locator("#recordings").set_input_files("long.wav")
    expect(page.locator("#studio-training")).to_contain_text("Training “Clash”")
    (job_process := wait_until(find_job_process)).suspend()  # so that it cannot finish first
    click_button(page, "Close")
    submit_rename(page, "other", "clash")
    expect(page.locator("#confirmation .error")).to_contain_text("'Clash' is being trained")
    click_button(page, "Cancel")
    click_button(page, "Cancel")
    expect(page.locator("#training")).to_be_hidden()
    wait_until(lambda: not job_process.is_running())
    wait_until(lambda: not list_temporary_files())
    assert [path.name for path in Path("home/voices").iterdir()] == ["other.rtvc"]


def test_rename_export_import_and_delete_reach_every_tab(browser, panel, page):
    save_voice("Sally")
    page.get_by_role("radio", name="Sally").check()
    is_outdated = describe_voice("Sally")["outdated"]
    expect(page.locator(".card", has_text="Sally").locator(".outdated")).to_be_visible(visible=is_outdated)
    page.get_by_role("slider", name="Gain").fill("-4")
    wait_until(lambda: get_status()["gain"] == -4)
    for new_name, rule in (("../out", "cannot contain"), ("JOHN", "already a voice"), ("Short.rtvc", "ends in .rtvc")):
        submit_rename(page, "Sally", new_name)
        expect(page.locator("#confirmation .error")).to_contain_text(rule)
        click_button(page, "Cancel")
    long_name = "x" * 60
    for name, new_name in (("Sally", "SALLY"), ("SALLY", "Zoë 👩‍🎤"), ("Zoë 👩‍🎤", long_name)):
        submit_rename(page, name, new_name)
        expect(page.locator("#confirmation")).to_be_hidden()
        assert get_status()["voice"] == new_name
    assert get_status()["gain"] == -4

    with page.expect_download() as download:
        page.get_by_role("link", name=f"Export {long_name}").click()
    download.value.save_as(exported_path := Path(download.value.suggested_filename))
    assert exported_path.read_bytes() == SMALL_VOICE_PATH.read_bytes()
    Path("cut.rtvc").write_bytes(exported_path.read_bytes()[:9999])
    page.locator("#import-file").set_input_files("cut.rtvc")
    expect(page.locator("#request-error")).to_contain_text("cut.rtvc is damaged")
    page.locator("#import-file").set_input_files(exported_path)
    expect(page.get_by_role("radio", name="x" * 58 + " 2")).to_be_visible()

    with open_page(browser, panel.url) as second_tab:
        expect(second_tab.get_by_role("radio", name=long_name)).to_be_checked()
        for answer in ("Cancel", "Delete"):
            assert Path(f"home/voices/{long_name}.rtvc").exists()
            click_button(page, f"Delete {long_name}")
            click_button(page, answer)
        expect(second_tab.get_by_role("radio", name=long_name)).to_have_count(0)
        expect(second_tab.get_by_role("radio", name="ljspeech")).to_be_checked()


def test_try_it_holds_and_names_the_last_file_and_preview_plays(page, sample):
    def download_clip(element_id):
        Path("clip.wav").write_bytes(page.request.get(page.locator(element_id).evaluate("audio => audio.src")).body())
        return soundfile.read("clip.wav")[0]

    write_recording("long.wav", np.tile(sample, 15))
    write_recording("short.wav", sample[: 3 * RATE])
    drop_files(page, "preview-file", "long.wav")
    drop_files(page, "preview-file", "short.wav")
    with page.expect_response("**/preview?*") as preview:
        click_button(page, "Preview cori")
    expect(page.locator("#preview")).to_contain_text("Before and after: “short.wav”")
    before, after = download_clip("#before"), download_clip("#after")
    assert len(before) == 3 * RATE
    assert measure_envelope_delay(before, after, RATE)[1] > 0.7
    assert measure_peak_correlation(before, after) < 0.3
    assert preview.value.ok
    expect(page.locator("#request-error")).to_be_hidden()


def test_convert_files_keeps_the_tree_and_the_picture_and_names_a_bad_file(page, sample):
    write_recording("clips/a/1.flac", sample[:RATE])
    Path("clips/bad.wav").write_text("not a recording")
    run_ffmpeg("-f", "lavfi", "-i", "testsrc=duration=1:size=64x48", "-i", "clips/a/1.flac", "clips/video.mkv")
    drop_files(page, "conversion-files", "clips")
    expect(page.locator("#conversion")).to_contain_text("Converted 2 of 3")
    expect(page.locator("#conversion")).to_contain_text("clips/bad.wav")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download converted.zip").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert sorted(archive.namelist()) == ["clips/a/1.flac", "clips/video.mkv"]
        archive.extractall("downloaded")
    assert measure_envelope_delay(sample[:RATE], soundfile.read("downloaded/clips/a/1.flac")[0], RATE)[1] > 0.7
    assert sorted(s["codec_type"] for s in probe_media("downloaded/clips/video.mkv")["streams"]) == ["audio", "video"]


def test_takes_survive_closing_resume_from_the_list_and_never_mix_targets(jack, panel, page, sample, speech):
    def choose_targets(directory):
        click_button(page, "Fit a voice to me")
        page.get_by_label("Name", exact=True).fill("Fit")
        page.locator("#sentences").set_input_files(directory)

    def begin_take(button_name):
        with page.expect_request("**/record_take?*"):
            click_button(page, button_name)

    for path, start, end in (("ada/1.wav", 0, 2), ("ada/2.wav", 3, 5), ("bob/1.wav", 2, 4)):
        write_recording(path, sample[start * RATE : end * RATE])
    take_path, prompt_count = Path("home/takes/Fit/repeated/1.wav"), page.locator("#prompt-count")
    wait_until(is_converting)
    choose_targets("ada")
    begin_take("Listen and repeat")
    jack.play(np.pad(speech, (24_000, 0)))
    expect(prompt_count).to_contain_text("Sentence 2 of 2. 1 recorded")
    good_take = take_path.read_bytes()
    click_button(page, "Back")
    with page.expect_response("**/0/take?*") as playback:
        click_button(page, "Play my take")
    assert playback.value.ok
    server = psutil.Process(panel.process.pid)
    idle_children = set(server.children())
    begin_take("Record again")
    page.keyboard.press("Escape")
    jack.play(np.pad(speech / 2, (24_000, 96_000)))
    wait_until(lambda: set(server.children()) <= idle_children)  # a job that validates a take would have ended
    assert take_path.read_bytes() == good_take

    page.reload()
    click_button(page, "Continue Fit")
    expect(prompt_count).to_contain_text("Sentence 2 of 2. 1 recorded")
    click_button(page, "Close")
    choose_targets("bob")
    expect(prompt_count).to_contain_text("Sentence 1 of 1. 0 recorded")
    click_button(page, "Close")
    click_button(page, "Discard Fit")
    click_button(page, "Discard")
    expect(page.locator(".draft")).to_have_count(0)
    assert not Path("home/takes/Fit").exists()

    click_button(page, "Record 5 seconds")
    expect(page.locator("#preview")).to_contain_text("Speak now")
    click_button(page, "Cancel")
    expect(page.locator("#preview")).to_be_hidden()


def test_takes_saved_by_an_earlier_release_train_a_voice_and_are_deleted_with_it(page, sample):
    for number, sentence in enumerate(np.array_split(sample, 2), 1):
        write_recording(f"home/takes/Fit/repeated/{number}.wav", sentence)
        write_recording(f"home/takes/Fit/target/{number}.flac", sentence)
    expect(page.locator(".draft")).to_contain_text("“Fit”, 2 recorded sentences")
    click_button(page, "Continue Fit")
    click_button(page, "Train the voice")
    expect(page.locator("#training")).to_contain_text("Ready")
    assert read_metadata(Path("home/voices/Fit.rtvc")).kind == "paired"
    expect(page.locator(".draft")).to_have_count(0)
    click_button(page, "Delete Fit")
    expect(page.locator("#confirmation")).to_contain_text("and its 2 recorded sentences")
    click_button(page, "Delete")
    expect(page.get_by_role("radio", name="Fit")).to_have_count(0)
    assert list(Path("home/takes").iterdir()) == []
