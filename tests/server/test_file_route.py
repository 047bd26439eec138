import io
import tempfile
import threading

import numpy as np
import pytest
import soundfile

import rtvc
from rtvc.conversion.file_converter import FileConverter
from tests.support.conversion_server import HEADERS, RATE, get_status, open_raw_request, send_request
from tests.support.servers import wait_until


@pytest.fixture(autouse=True)
def temporary_directory(tmp_path, monkeypatch):
    """The server's temporary directory, which every request must leave empty."""
    (directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    yield directory
    wait_until(lambda: not any(directory.iterdir()))


def encode_file(samples, file_format="WAV", subtype="FLOAT"):
    soundfile.write(file := io.BytesIO(), samples, RATE, subtype, format=file_format)
    return file.getvalue()


def test_file_equals_the_library_conversion(url, voice, sample):
    status, body = send_request(f"{url}/v1/convert?format=flac&pitch=-3", encode_file(sample[: 2 * RATE]))
    assert status == 200
    assert soundfile.info(io.BytesIO(body)).format == "FLAC"
    expected = rtvc.convert(voice, sample[: 2 * RATE], RATE, pitch=-3)
    np.testing.assert_allclose(soundfile.read(io.BytesIO(body))[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("query", "body", "expected_status", "expected_error"),
    [
        ("", b"", 400, "the upload is empty"),
        ("", b"not audio " * 99, 400, "cannot read the upload as audio"),
        ("format=same", b"x", 400, "'format' is 'same'"),
        ("gain=loud", b"x", 400, "'gain' is 'loud'"),
        ("voice=nobody", b"x", 400, "there is no voice 'nobody'"),
        ("", bytes(1_000_001), 413, "max_upload_mb=1"),
        ("", iter([bytes(600_000)] * 2), 413, "max_upload_mb=1"),
        ("", encode_file(np.zeros(6 * RATE), "FLAC", "PCM_16"), 413, "max_upload_seconds=5"),
    ],
    ids=["empty", "text", "format", "setting", "voice", "declared size", "chunked size", "duration"],
)
def test_invalid_request_is_explained(url, query, body, expected_status, expected_error):
    status, reply = send_request(f"{url}/v1/convert?{query}", body)
    assert status == expected_status
    assert expected_error in reply["error"]


def test_duration_is_limited_when_the_header_omits_it(url):
    body = bytearray(encode_file(np.zeros(9 * RATE), "FLAC", "PCM_16"))
    body[22:26] = bytes(4)  # STREAMINFO's sample count; zero means unknown
    assert send_request(f"{url}/v1/convert", bytes(body))[0] == 413


def test_form_upload_is_refused(url):
    headers = HEADERS | {"Content-Type": "multipart/form-data; boundary=x"}
    assert send_request(f"{url}/v1/convert", b"--x", headers)[0] == 415


def test_upload_holds_its_slot_until_the_client_disconnects(url, sample):
    with open_raw_request(url, "POST /v1/convert", Content_Length=1000):
        wait_until(lambda: get_status(url)["upload_count"] == 1)
        assert send_request(f"{url}/v1/convert", b"x")[0] == 503
    wait_until(lambda: get_status(url)["upload_count"] == 0)
    assert send_request(f"{url}/v1/convert", encode_file(sample[:1000]))[0] == 200


def test_disconnecting_cancels_the_conversion(url, sample, monkeypatch):
    has_started, converters, create_converter = threading.Event(), [], FileConverter.create_converter

    def create_after_cancellation(file_converter, sample_rate):
        has_started.set()
        file_converter.cancelled.wait(120)
        converters.append(create_converter(file_converter, sample_rate))
        return converters[0]

    monkeypatch.setattr(FileConverter, "create_converter", create_after_cancellation)
    body = encode_file(sample[: 3 * RATE])
    with open_raw_request(url, "POST /v1/convert", Content_Length=len(body)) as connection:
        connection.sendall(body)
        assert has_started.wait(120)
    wait_until(lambda: get_status(url)["upload_count"] == 0)
    assert converters[0].get_f0_statistics() is None  # it has processed no speech


def test_stalled_upload_times_out(short_timeout_url):
    with open_raw_request(short_timeout_url, "POST /v1/convert", Content_Length=1000) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"
