"""Reading single key presses from the terminal."""

import _thread
import contextlib
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator

if sys.platform == "win32":
    import msvcrt

    def _read_keys() -> str:
        key = msvcrt.getwch()
        if key == "\x03":  # while getwch waits, the console returns Ctrl-C as a character and raises no signal
            _thread.interrupt_main()
            return ""
        if key in "\x00\xe0":  # the prefix of an arrow or function key, whose second code looks like a letter
            msvcrt.getwch()
        return key

    @contextlib.contextmanager
    def _enter_cbreak_mode() -> Iterator[bool]:
        yield True
else:
    import termios
    import tty

    def _read_keys() -> str:
        text = os.read(0, 64).decode(errors="replace")
        return re.sub(r"\x1b[\[O]?[0-9;]*.?", " ", text)  # an arrow key's escape sequence has a bracket and a letter

    @contextlib.contextmanager
    def _enter_cbreak_mode() -> Iterator[bool]:
        try:
            is_foreground = os.tcgetpgrp(0) == os.getpgrp()  # changing the mode would suspend a background job
        except OSError:
            is_foreground = False
        if not is_foreground:
            yield False
            return
        previous_attributes = tty.setcbreak(0, termios.TCSANOW)
        try:
            yield True
        finally:
            with contextlib.suppress(termios.error):  # the terminal may have closed
                termios.tcsetattr(0, termios.TCSANOW, previous_attributes)


@contextlib.contextmanager
def capture_keypresses(handle_key: Callable[[str], None]) -> Iterator[bool]:
    """Call `handle_key` from another thread for each key. Yields False if standard input is not a usable terminal."""

    def dispatch_keys() -> None:
        with contextlib.suppress(OSError):
            while keys := _read_keys():
                for key in keys:
                    handle_key(key)

    with _enter_cbreak_mode() if os.isatty(0) else contextlib.nullcontext(False) as has_keyboard:
        if has_keyboard:
            threading.Thread(target=dispatch_keys, daemon=True).start()
        yield has_keyboard
