"""The page's presets and blends in Chromium."""

import rtvc
from tests.support.panel import click_button, expect
from tests.support.servers import get_status, wait_until


def save_as(page, button_name, name):
    click_button(page, button_name)
    page.locator("#confirmation input").fill(name)
    click_button(page, "Save")
    expect(page.locator("#confirmation")).to_be_hidden()


def test_presets_and_blends(page):
    page.get_by_role("combobox", name="Preset").select_option("deep")
    expect(page.get_by_role("slider", name="Pitch")).to_have_value("-4")
    page.get_by_role("combobox", name="Blend with").select_option("cori")
    wait_until(lambda: get_status()["voice"] == "john:0.5,cori:0.5")
    page.get_by_role("slider", name="Amount").fill("30")
    wait_until(lambda: get_status()["voice"] == "john:0.7,cori:0.3")
    expect(page.locator("#voices :checked")).to_have_value("john")
    page.get_by_role("combobox", name="Tune to").select_option("minor")
    page.get_by_role("combobox", name="Key").select_option("f#")
    page.get_by_role("slider", name="Ambience").fill("0.5")
    wait_until(lambda: get_status()["ambience"] == 0.5)

    save_as(page, "Save preset", "song")
    preset = rtvc.load_preset("song")
    assert (preset.voice, preset.parameters["key"], preset.parameters["scale"]) == ("john:0.7,cori:0.3", "f#", "minor")
    click_button(page, "Delete preset")
    click_button(page, "Delete")
    expect(page.get_by_role("combobox", name="Preset")).to_have_value("")
    assert "song" not in rtvc.list_presets()

    save_as(page, "Save as voice", "nobody")
    expect(page.locator("#voices")).to_contain_text("A blend of john 70%, cori 30%")
    page.get_by_role("combobox", name="Blend with").select_option("")
    wait_until(lambda: get_status()["voice"] == "john")
