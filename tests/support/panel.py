"""`rtvc panel` as a subprocess, and Chromium pages on it."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import expect, sync_playwright

from tests.support.servers import RTVC

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
]
TIMEOUT_MS = 120_000
expect.set_options(timeout=TIMEOUT_MS)


class PanelProcess(NamedTuple):
    process: subprocess.Popen
    url: str


@contextlib.contextmanager
def run_panel_process(*flags, open_browser=False):
    """Its temporary files go to ./temporary, and its recordings to ./music. Fails if it prints a traceback."""
    for name in ("temporary", "configuration"):
        Path(name).mkdir(exist_ok=True)
    Path("configuration/user-dirs.dirs").write_text(f'XDG_MUSIC_DIR="{Path.cwd()}/music"\n')
    directories = {"TMPDIR": "temporary", "XDG_MUSIC_DIR": "music", "XDG_CONFIG_HOME": "configuration"}
    environment = os.environ | {name: os.path.abspath(path) for name, path in directories.items()}
    command = [*RTVC, "panel", "--margin-ms", "40", *flags] + ["--no-browser"] * (not open_browser)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes) as process:
        try:
            match = re.search(r"http://\S+", process.stdout.readline())
            assert match, process.stderr.read()
            yield PanelProcess(process, match[0])
        finally:
            process.terminate()
            errors = process.communicate(timeout=60)[1]
            print(errors)
    assert "Traceback" not in errors


def list_temporary_files():
    return [path for path in Path("temporary").glob("rtvc-panel-*/*/**/*") if path.is_file()]


@contextlib.contextmanager
def launch_chromium():
    """Yields one browser context: a tab costs far less to open than a context, and the page stores nothing in it."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS)
        context = browser.new_context()
        context.set_default_timeout(TIMEOUT_MS)
        context.new_page()  # keeps the window open
        yield context
        browser.close()


@contextlib.contextmanager
def open_page(browser, url, viewport=None):
    """Fails on a script error, or on a request to another origin."""

    def check_request(request):
        if not request.url.startswith((url.split("?")[0], "data:")):
            errors.append(request.url)

    errors = []
    with browser.new_page() as page:
        if viewport:
            page.set_viewport_size(viewport)
        page.on("pageerror", lambda error: print(error) or errors.append(error))
        page.on("request", check_request)
        page.goto(url)
        page.wait_for_selector(".card")
        yield page
    assert errors == []


def click_button(page, name):
    """Click the visible button called `name`, in the open dialog if there is one."""
    dialog = page.locator("dialog[open]")
    root = dialog if dialog.count() else page
    root.get_by_role("button", name=name, exact=True).locator("visible=true").click()


def drop_files(page, drop_zone, *paths):
    """Drag files or directories from the file system onto the element whose data-drop is `drop_zone`."""
    (locator := page.locator(f"[data-drop={drop_zone}]")).scroll_into_view_if_needed()
    box, session = locator.bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [os.path.abspath(path) for path in paths], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        event = {"type": event_type, "x": box["x"] + 10, "y": box["y"] + 10, "data": data}
        session.send("Input.dispatchDragEvent", event)
