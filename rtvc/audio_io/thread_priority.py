"""Real-time scheduling for audio threads."""

import contextlib
import ctypes
import os
import sys

# SCHED_FIFO priorities on Linux. JACK's clients run at 5.
CALLBACK_PRIORITY, WORKER_PRIORITY, CONTROL_PRIORITY = 5, 4, 1
_QOS_CLASS_USER_INTERACTIVE = 0x21


def request_realtime_priority(priority: int) -> None:
    """Raise the calling thread's priority if the system allows it. Linux allows members of the audio group."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            task_index = ctypes.c_uint32(0)  # must be 0 on a thread's first call
            ctypes.WinDLL("avrt").AvSetMmThreadCharacteristicsW("Pro Audio", ctypes.byref(task_index))
        elif sys.platform == "darwin":
            ctypes.CDLL(None).pthread_set_qos_class_self_np(_QOS_CLASS_USER_INTERACTIVE, 0)
        else:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
