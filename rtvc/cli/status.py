"""A session's status as one line of text."""

import os
from collections.abc import Mapping
from typing import Any

from rtvc.core.text import make_printable


def format_status_line(status: Mapping[str, Any]) -> str:
    """`status` is `SessionStatus.to_dict()`, so that `rtvc ctl` need not import msgspec."""
    bypass_label = "bypass on unmute" if status["mute"] else "BYPASS: YOUR OWN VOICE"
    parts = [label for key, label in (("mute", "MUTED"), ("bypass", bypass_label), ("recording", "REC")) if status[key]]
    parts.append(make_printable(os.path.basename(status["voice"]).removesuffix(".rtvc")))
    if preset := status.get("preset"):
        parts.append(f"preset {make_printable(preset)}")
    parts += [f"{name} {status[name]:+g}" for name in ("pitch", "formant", "gain") if status[name]]
    if status["state"] != "running" or status.get("load") is None:
        return " | ".join([*parts, status["state"]])
    parts.append(f"in {status['input_db']:.0f} out {status['output_db']:.0f} dB")
    parts += [f"delay {status['delay_ms']:.0f} ms", f"load {status['load']:.0%}", f"dropouts {status['dropouts']}"]
    return " | ".join(parts)
