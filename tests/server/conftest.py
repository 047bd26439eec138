import pytest

from tests.support.conversion_server import get_status, run_server
from tests.support.servers import wait_until


@pytest.fixture(scope="package")
def shared_server_url():
    """It converts in this process, where a test can patch it."""
    limits = {"max_streams": 3, "max_message_kb": 100, "max_uploads": 1, "max_upload_mb": 1, "max_upload_seconds": 5}
    with run_server(timeout_seconds=300, workers=0, **limits) as url:
        yield url


@pytest.fixture
def url(shared_server_url):
    """The shared server. It must have released every request by the end of each test."""
    yield shared_server_url
    wait_until(lambda: get_status(shared_server_url)["stream_count"] == 0)
    wait_until(lambda: get_status(shared_server_url)["upload_count"] == 0)


@pytest.fixture(scope="package")
def short_timeout_url():
    with run_server(timeout_seconds=0.3) as url:
        yield url
