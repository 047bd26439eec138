"""The job that lists devices. PortAudio scans only when it starts, so each listing needs a new process."""

from rtvc.audio_io.devices import list_devices
from rtvc.core.progress import ProgressReporter


def list_device_labels(report: ProgressReporter) -> dict[str, list[str]]:
    devices = [device for device in list_devices() if not device.name.startswith("PortAudio")]  # rtvc's JACK ports
    return {direction: [d.label for d in devices if d.direction == direction] for direction in ("input", "output")}
