import itertools
import time

import pytest

from rtvc.core.pipelining import run_steps_in_threads


def create_running_sum(delay_period):
    total = 0

    def add_value(value):
        nonlocal total
        time.sleep(0.002 * (value % delay_period == 0))
        total += value
        return total

    return add_value


def test_every_step_sees_the_items_in_order():
    results = run_steps_in_threads([create_running_sum(3), create_running_sum(2)], range(30), thread_count=4)
    assert list(results) == list(itertools.accumulate(itertools.accumulate(range(30))))


def test_an_item_leaves_the_chain_when_a_step_returns_none():
    assert list(run_steps_in_threads([lambda x: x or None, str], [1, 0, 2], thread_count=2)) == ["1", None, "2"]


def test_an_exception_reaches_the_caller_and_ends_an_endless_input():
    with pytest.raises(ZeroDivisionError):
        list(run_steps_in_threads([lambda x: 1 / (x - 5), str], itertools.count(), thread_count=2))


def test_reading_ahead_is_bounded():
    items = itertools.count()
    next(run_steps_in_threads([str], items, thread_count=2))
    assert next(items) == 3
