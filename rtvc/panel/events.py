"""Streams the panel's state to each open page over a WebSocket.

A message holds new spectrogram `columns` and the sections of the state that changed since the last one
to that page. A heartbeat message is sent when nothing changes, so a page can detect an unresponsive server.
"""

import asyncio
import collections
import contextlib
import json
import re
import time
from typing import Any, get_args

from aiohttp import web

from rtvc.core.array_types import Floats
from rtvc.panel.catalog import describe_blend
from rtvc.panel.context import CONTEXT_KEY, PanelContext
from rtvc.panel.limits import describe_limits
from rtvc.panel.spectrogram import compute_columns
from rtvc.panel.tasks import TaskKind
from rtvc.session.input_monitor import SILENCE_WARNING
from rtvc.session.status import SessionStatus
from rtvc.voice.preferences import DEVICE_SETTINGS

_MESSAGE_INTERVAL_SECONDS = 0.04
_HEARTBEAT_SECONDS = 0.5
_MAX_QUEUED_BLOCKS = 25  # a page that falls further behind misses columns
_MAX_NOTICES = 3
_SILENCE_DB = -100  # the floor of the level meters
_LIMITS = describe_limits()
# The meters change in every message. They are a section of their own, so that the page redraws nothing else for them.
_METER_KEYS = ("input_db", "output_db", "delay_ms", "load", "dropouts")
_UNUSED_KEYS = ("delays_ms", "concealed_blocks", "effort")
_STATUS_KEYS = [key for key in SessionStatus.__struct_fields__ if key not in (*_METER_KEYS, *_UNUSED_KEYS)]


def collect_notices(context: PanelContext) -> None:
    """Keep only the notices that still hold. A terminal logs them as events, but the page shows them as state."""
    notices = [re.sub("^Converting ", "Connected ", notice) for notice in context.controller.poll_notices()]
    status = context.controller.supervisor.get_status()
    if status.state == context.notice_state:
        notices = context.notices + notices
    if status.input_db is not None and status.input_db > _SILENCE_DB:
        notices = [notice for notice in notices if notice != SILENCE_WARNING]
    context.notices = [] if status.state == "stopped" else list(dict.fromkeys(notices))[-_MAX_NOTICES:]
    context.notice_state = status.state


def build_state(context: PanelContext) -> dict[str, Any]:
    supervisor = context.controller.supervisor
    status = supervisor.get_status()
    tasks: dict[str, Any] = {kind: task.describe() for kind, task in context.tasks.items()}
    if context.has_stale_training():
        del tasks["training"]
    return {
        "revision": context.revision,
        "limits": _LIMITS,
        "status": {key: getattr(status, key) for key in _STATUS_KEYS},
        "blend": describe_blend(status.voice),
        "meters": {key: getattr(status, key) for key in _METER_KEYS} if status.has_meters else None,
        "last_recording": supervisor.recorder.last_path and str(supervisor.recorder.last_path),
        "devices": {name: getattr(context.controller.settings, name) for name in DEVICE_SETTINGS},
        "device_labels": context.device_labels,
        "notices": context.notices if status.state == context.notice_state else [],
        "preferences_warning": context.controller.preferences_warning,
        **context.catalog,
        **dict.fromkeys(get_args(TaskKind)) | tasks,
    }


async def _send_updates(socket: web.WebSocketResponse, context: PanelContext) -> None:
    def queue_block(input_samples: Floats, output_samples: Floats, sample_rate: int) -> None:
        blocks.append((input_samples, output_samples, sample_rate))

    blocks: collections.deque[tuple[Floats, Floats, int]] = collections.deque(maxlen=_MAX_QUEUED_BLOCKS)
    sent_state: dict[str, Any] = {}
    sent_time = 0.0
    context.controller.supervisor.add_audio_listener(queue_block)
    try:
        while True:
            state, columns = build_state(context), list[tuple[list[int], list[int]]]()
            for *signals, sample_rate in (blocks.popleft() for _ in range(len(blocks))):
                columns += zip(*(compute_columns(samples, sample_rate) for samples in signals), strict=True)
            changes = {key: value for key, value in state.items() if key not in sent_state or sent_state[key] != value}
            if changes or columns or time.monotonic() - sent_time > _HEARTBEAT_SECONDS:
                sent_state, sent_time = state, time.monotonic()
                with contextlib.suppress(ConnectionError):
                    await socket.send_str(json.dumps(changes | {"columns": columns}))
            await asyncio.sleep(_MESSAGE_INTERVAL_SECONDS)
    finally:
        context.controller.supervisor.remove_audio_listener(queue_block)


async def stream_events(request: web.Request) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(compress=False)
    await socket.prepare(request)
    sender = asyncio.create_task(_send_updates(socket, request.app[CONTEXT_KEY]))
    try:
        async for _ in socket:
            pass
    finally:
        sender.cancel()
    return socket
