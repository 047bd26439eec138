"""Running one of rtvc's modules in a new interpreter. Unlike multiprocessing, it never imports the user's script."""

import os
import sys
from pathlib import Path


def build_module_command(module_name: str) -> tuple[list[str], dict[str, str]]:
    """Return the arguments and the environment, with this process's import path."""
    search_path = os.pathsep.join([*map(os.path.abspath, sys.path), str(Path(__file__).parents[2])])
    environment = os.environ | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"}
    return [sys.executable, "-P", "-W", "ignore", "-m", module_name], environment
