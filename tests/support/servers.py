"""Private audio servers, and rtvc as a user runs it."""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import platformdirs

from rtvc.core.errors import RtvcError
from rtvc.session.control_socket import send_control
from rtvc.voice.cache_directory import get_cache_path
from rtvc.voice.library import list_named_voices

RTVC = [sys.executable, "-m", "rtvc"]
NULL_STREAMS = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
TEST_MARGIN_MS = 40  # wide enough for a busy machine


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {condition}"
        time.sleep(0.05)
    return result


def get_status():
    try:
        return send_control("status")
    except RtvcError:
        return {"state": "absent"}


def is_converting():
    status = get_status()
    return status["state"] == "running" and status.get("load", 0) > 0


def has_cached_voices():
    return all(get_cache_path(path).exists() for path in list_named_voices().values())


@contextlib.contextmanager
def run_live_process(*flags, margin_ms=TEST_MARGIN_MS, **streams):
    """Run `rtvc live`, and yield its process once it converts. Its messages go to live.log."""
    command = [*RTVC, "live", *(["--margin-ms", str(margin_ms)] if margin_ms else []), *flags]
    with open("live.log", "w") as log:
        process = subprocess.Popen(command, **NULL_STREAMS | {"stderr": log} | streams)
    try:
        wait_until(lambda: is_converting() or process.poll() is not None)
        assert process.poll() is None, read_messages()
        yield process
    finally:
        process.terminate()
        process.wait(20)


def read_messages():
    return Path("live.log").read_text()


def find_audio_process(parent_pid):
    import psutil

    parent = psutil.Process(parent_pid)
    children = [c for c in parent.children() if c.status() != "zombie" and "--multiprocessing-fork" in c.cmdline()]
    return min(children, key=lambda child: (child.nice(), child.create_time()))  # the others have a low priority


class _Server:
    def __init__(self):
        self.processes = []

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()

    def spawn(self, command, **options):
        """Start a process that `stop` ends."""
        self.processes.append(subprocess.Popen(command, **NULL_STREAMS | options))
        return self.processes[-1]

    def stop(self):
        while self.processes:
            process = self.processes.pop()
            process.terminate()
            process.wait()


class Jack(_Server):
    rate = 48_000

    def __init__(self, monkeypatch, period=256, synchronous=True):
        super().__init__()
        self.period, self._flags = period, ["-S"] * synchronous
        monkeypatch.setenv("JACK_DEFAULT_SERVER", f"rtvc-tests-{os.getpid()}")
        monkeypatch.setenv("JACK_NO_AUDIO_RESERVATION", "1")

    def start(self):
        self.spawn(["jackd", *self._flags, "-d", "dummy", "-r", str(self.rate), "-p", str(self.period)])
        wait_until(lambda: subprocess.run(["jack_lsp"], capture_output=True).stdout, 20)

    @contextlib.contextmanager
    def _open_client(self, process):
        import jack

        client = jack.Client(f"test-{os.getpid()}", no_start_server=True)
        client.set_process_callback(process)
        with client:
            yield client

    def play(self, samples, *, gains=(1, 1), output=0):
        """Feed rtvc's two input channels at `gains`, and return what its port number `output` gave meanwhile."""

        def process(frame_count):
            if (position := self.position) is not None:
                block = played[position : position + frame_count]
                for port, gain in zip(sources, gains, strict=True):
                    port.get_array()[:] = gain * np.pad(block, (0, frame_count - len(block)))
                recorded[position : position + len(block)] = recorder.get_array()[: len(block)]
                self.position += len(block)

        played, self.position = np.pad(samples, (0, self.rate // 4)), None
        recorded = np.zeros_like(played)
        with self._open_client(process) as client:
            sources, recorder = [client.outports.register(name) for name in "ab"], client.inports.register("in")
            for source, port in zip(sources, client.get_ports("PortAudio", is_input=True), strict=True):
                client.connect(source, port)
            client.connect(client.get_ports("PortAudio", is_output=True)[output], recorder)
            time.sleep(0.1)
            self.position = 0
            wait_until(lambda: self.position == len(played))
        return recorded

    def connect_loopback(self):
        """Connect rtvc's output to its input, if both exist now."""
        with self._open_client(lambda frame_count: None) as client, contextlib.suppress(Exception):
            client.connect(*(client.get_ports("PortAudio", **{kind: True})[0] for kind in ("is_output", "is_input")))


class Pulse(_Server):
    """A PulseAudio server with `speakers`, and a `microphone` that picks up what is played to the sink `room`."""

    null_sink_arguments = "norewinds=1"
    hardware_properties, input_sink_properties = "device.class=sound", "device.class=modem"  # they set the priority

    def __init__(self, monkeypatch):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp(prefix="rtvc-pulse"))  # pytest's directories are too long for a socket
        (self.directory / "alsa.conf").write_text(self._get_alsa_configuration())
        monkeypatch.setenv("ALSA_CONFIG_PATH", str(self.directory / "alsa.conf"))
        monkeypatch.setenv("PULSE_SERVER", f"unix:{self.directory}/pulse/native")
        monkeypatch.setenv("PIPEWIRE_RUNTIME_DIR", str(self.directory))
        for variable in ("PULSE_SOURCE", "PULSE_SINK", "PULSE_RUNTIME_PATH", "PIPEWIRE_REMOTE"):
            monkeypatch.delenv(variable, raising=False)
        self._module_indices = {}

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.directory)

    def _get_alsa_configuration(self):
        return "pcm.pulse { type pulse }\npcm.default { type pulse }\n"

    def _spawn_daemon(self, *command):
        directories = dict.fromkeys(
            ("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"), str(self.directory)
        )
        buses = dict.fromkeys(
            ("DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"), f"unix:path={self.directory}/none"
        )
        self.spawn(command, env=os.environ | directories | buses)

    def _start_daemons(self):
        modules = "native-protocol-unix auth-anonymous=1", "stream-restore", "suspend-on-idle"
        self._spawn_daemon("pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load=module-{name}" for name in modules))

    def start(self):
        self._module_indices.clear()
        self._start_daemons()
        wait_until(lambda: subprocess.run(["pactl", "info"], **NULL_STREAMS).returncode == 0, 20)
        self.plug_speakers()
        self.plug_source("microphone", "room")
        self.set_default("sink", "speakers")
        self.set_default("source", "microphone")

    def run_pactl(self, *arguments):
        return subprocess.run(["pactl", *arguments], capture_output=True, text=True, check=True).stdout.strip()

    def _load_device(self, kind, name, module, arguments, properties):
        arguments = f'{arguments} {kind}_name={name} {kind}_properties="device.description={name} {properties}"'
        self._module_indices[name] = self.run_pactl("load-module", module, arguments)
        wait_until(lambda: name in self.list_names(kind))

    def plug_speakers(self, name="speakers"):
        self._load_device("sink", name, "module-null-sink", self.null_sink_arguments, self.hardware_properties)

    def plug_source(self, name, sink_name):
        """Add a source that records what is played to the sink `sink_name`."""
        if sink_name not in self._module_indices:
            self._load_device(
                "sink", sink_name, "module-null-sink", self.null_sink_arguments, self.input_sink_properties
            )
        self._load_device(
            "source", name, "module-remap-source", f"master={sink_name}.monitor", self.hardware_properties
        )

    def unplug(self, name):
        self.run_pactl("unload-module", self._module_indices.pop(name))

    def set_default(self, kind, name):
        self.run_pactl(f"set-default-{kind}", name)
        wait_until(lambda: self.run_pactl(f"get-default-{kind}") == name)

    def list_names(self, kind):
        return [line.split("\t")[1] for line in self.run_pactl("list", "short", f"{kind}s").splitlines()]

    def _get_stream_options(self, sample_rate):
        return ["--raw", "--format=float32le", "--channels=1", f"--rate={sample_rate}", "--latency-msec=100"]

    def start_playing(self, path, sample_rate, sink):
        """Play a file of raw float32 samples."""
        return self.spawn(["pacat", *self._get_stream_options(sample_rate), "-d", sink, path])

    def start_recording(self, path, sample_rate, source):
        """Record raw float32 samples with a client that the server may move, as a call's is."""
        process = self.spawn(["parec", *self._get_stream_options(sample_rate), "-d", source, path])
        wait_until(lambda: Path(path).exists() and Path(path).stat().st_size)
        return process

    def play(self, samples, sample_rate, *sources):
        """Play `samples` to the microphone, and return what each of `sources` gave meanwhile."""
        recorders = [self.start_recording(f"{source}.raw", sample_rate, source) for source in sources]
        np.pad(samples, sample_rate // 2).astype(np.float32).tofile("played.raw")
        self.start_playing("played.raw", sample_rate, "room").wait()
        for recorder in recorders:
            recorder.terminate()
            recorder.wait()
        return [np.fromfile(f"{source}.raw", np.float32) for source in sources]


@functools.cache
def _find_pipewire_alsa_plugin():
    """Debian's pipewire-alsa conflicts with pulseaudio, so it is unpacked into the cache instead of being installed."""
    pattern, cache = "usr/lib*/*/alsa-lib/libasound_module_pcm_pipewire.so", platformdirs.user_cache_path("rtvc-tests")
    if plugins := [*Path("/").glob(pattern), *cache.glob(f"*/{pattern}")]:
        return plugins[0]
    cache.mkdir(parents=True, exist_ok=True)
    directory = Path(tempfile.mkdtemp(dir=cache))
    subprocess.run("apt-get download pipewire-alsa && dpkg -x *.deb .", shell=True, cwd=directory, check=True)
    return next(directory.glob(pattern))


# WirePlumber without its hardware monitors, in the formats of versions 0.4 and 0.5.
_WIREPLUMBER_FILES = {
    "main.lua.d/90-enable-all.lua": (
        'load_module("metadata")\ndevice_defaults.enable()\nstream_defaults.enable()\nload_script("suspend-node.lua")'
    ),
    "bluetooth.lua.d/90-enable-all.lua": "",
    "wireplumber.conf.d/no-hardware.conf": (
        "wireplumber.profiles = { main = "
        "{ hardware.audio = disabled, hardware.bluetooth = disabled, hardware.video-capture = disabled } }"
    ),
}


class PipeWire(Pulse):
    """The same devices on PipeWire with WirePlumber, and with PipeWire's plug-in as ALSA's default."""

    null_sink_arguments = ""
    hardware_properties, input_sink_properties = "priority.session=1000", "priority.session=-9"

    def _get_alsa_configuration(self):
        plugin = f'pcm_type.pipewire {{ lib "{_find_pipewire_alsa_plugin()}" }}\n'
        return plugin + "pcm.pipewire { type pipewire }\npcm.default { type pipewire }\n"

    def _start_daemons(self):
        for name, text in _WIREPLUMBER_FILES.items():
            (path := self.directory / "wireplumber" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self._spawn_daemon("pipewire")
        wait_until((self.directory / "pipewire-0").exists, 20)
        self._spawn_daemon("wireplumber")
        wait_until(lambda: b'"default"' in subprocess.run(["pw-cli", "ls", "Metadata"], capture_output=True).stdout, 20)
        self._spawn_daemon("pipewire-pulse")
