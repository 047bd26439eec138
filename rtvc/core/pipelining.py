"""Running a chain of stateful steps on several threads, with the result of running it on one."""

import collections
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


def run_steps_in_threads(
    steps: Sequence[Callable[[Any], Any]], items: Iterable[Any], *, thread_count: int
) -> Iterator[Any]:
    """Yield each item's result after all `steps`, or None if a step returned None. Reads `thread_count` items ahead.

    One thread takes an item through every step, and enters each after the previous item has left it. The load
    therefore balances itself, as long as no step takes more than 1 / `thread_count` of the time.
    """

    def run_steps(value: Any, previous_exits: threading.Semaphore, exits: threading.Semaphore) -> Any:
        try:
            for step in steps:
                previous_exits.acquire()
                value = None if value is None else step(value)
                exits.release()
            return value
        except BaseException:
            exits.release(len(steps))
            raise

    exits, results = threading.Semaphore(len(steps)), collections.deque[Future[Any]]()
    with ThreadPoolExecutor(thread_count, "steps") as executor:
        for item in items:
            previous_exits, exits = exits, threading.Semaphore(0)
            results.append(executor.submit(run_steps, item, previous_exits, exits))
            if len(results) > thread_count:
                yield results.popleft().result()
        while results:
            yield results.popleft().result()
