"""The locations of bundled files and of the user's data."""

import os
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has models/ inside the package; a checkout has it beside the package.
MODELS_DIRECTORY = (
    _PACKAGE_DIRECTORY / "models" if (_PACKAGE_DIRECTORY / "models").is_dir() else _PACKAGE_DIRECTORY.parent / "models"
)
SAMPLE_PATH = MODELS_DIRECTORY / "sample.flac"
SENTENCES_PATH = MODELS_DIRECTORY / "sentences.txt"


def get_data_directory() -> Path:
    """Return the directory of the user's voices, takes and preferences: RTVC_HOME, or the platform's default."""
    if directory := os.environ.get("RTVC_HOME"):
        return Path(os.path.expanduser(directory)).absolute()
    import platformdirs  # the GPU tests import this module on machines that lack it

    return platformdirs.user_data_path("rtvc", appauthor=False)


def get_voices_directory() -> Path:
    return get_data_directory() / "voices"


def get_takes_directory(voice_name: str) -> Path:
    return get_data_directory() / "takes" / voice_name
