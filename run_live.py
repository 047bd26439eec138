"""`rtvc live` with the settings in config.yaml. With --profile, `rtvc profile` with them."""

import sys
from pathlib import Path

from rtvc.cli.main import main

if __name__ == "__main__":
    command = "profile" if "--profile" in sys.argv else "live"
    flags = [flag for flag in sys.argv[1:] if flag != "--profile"]
    raise SystemExit(main([command, "--config", str(Path(__file__).with_name("config.yaml")), *flags]))
