"""Job priority on Windows, against a fake that follows the Win32 documentation. test_voices_page.py covers Linux."""

import ctypes
import sys
import types

from rtvc.core.child_process import lower_process_priority

BELOW_NORMAL_PRIORITY_CLASS = 0x00004000
CURRENT_PROCESS_HANDLE = ctypes.c_void_p(-1).value


def test_a_job_requests_below_normal_priority_on_windows(monkeypatch):
    calls = []
    kernel32 = types.SimpleNamespace(SetPriorityClass=lambda handle, priority: calls.append((handle.value, priority)))
    with monkeypatch.context() as patch:
        patch.setattr(ctypes, "windll", types.SimpleNamespace(kernel32=kernel32), raising=False)
        patch.setattr(sys, "platform", "win32")
        lower_process_priority()
    assert calls == [(CURRENT_PROCESS_HANDLE, BELOW_NORMAL_PRIORITY_CLASS)]
