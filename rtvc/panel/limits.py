"""The panel's limits. The server enforces them, and the page receives them with the state."""

from typing import Any

from rtvc.audio_io.discovery import MEDIA_SUFFIXES
from rtvc.audio_io.formats import OUTPUT_FORMATS
from rtvc.settings.schema import ConversionParameters

MAX_UPLOAD_BYTES = 1_000_000_000  # for the files that are chosen together
MAX_CLIP_SECONDS = 60  # of a preview, and of a target sentence played in the browser
PREVIEW_CAPTURE_SECONDS = 5


def describe_limits() -> dict[str, Any]:
    return {
        "parameters": ConversionParameters.get_limits(),
        "choices": {name: info.constraints.choices for name, info in ConversionParameters.describe_settings().items()},
        "upload_bytes": MAX_UPLOAD_BYTES,
        "preview_capture_seconds": PREVIEW_CAPTURE_SECONDS,
        "recording_suffixes": sorted(MEDIA_SUFFIXES),
        "output_formats": [name for name, entry in OUTPUT_FORMATS.items() if ".raw" not in entry.suffixes],
    }
