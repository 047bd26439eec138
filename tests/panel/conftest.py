import pytest

from rtvc.dsp.resampling import resample
from tests.support.panel import launch_chromium, open_page, run_panel_process
from tests.support.signals import RATE


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def panel():
    """Request `jack` or `pulse` before this fixture for a panel with audio; without them its session is stopped."""
    with run_panel_process() as panel:
        yield panel


@pytest.fixture
def page(browser, panel):
    with open_page(browser, panel.url) as page:
        yield page


@pytest.fixture
def speech(sample):
    """Two seconds at JACK's sample rate."""
    return resample(sample[: 2 * RATE], from_rate=RATE, to_rate=48_000)
