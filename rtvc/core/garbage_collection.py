"""Tuning the garbage collector for a fast start and for real-time work."""

import atexit
import gc
import sys

_DEFAULT_THRESHOLDS = gc.get_threshold()


def _skip_final_collection() -> None:
    if "triton" not in sys.modules:  # its bindings report every object that is alive at exit as a leak
        gc.freeze()


def raise_gc_threshold() -> None:
    """Collect rarely. Imports create many objects and little garbage, and traversing them dominates a short command."""
    gc.set_threshold(100_000)
    atexit.register(_skip_final_collection)


def freeze_gc_for_realtime() -> None:
    """Restore frequent, small collections, and exclude the objects created so far from them."""
    gc.freeze()
    gc.set_threshold(*_DEFAULT_THRESHOLDS)
