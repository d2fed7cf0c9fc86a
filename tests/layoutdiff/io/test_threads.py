from itertools import count
from threading import Event

import pytest

from layoutdiff.io.threads import BATCH_SIZE, process_in_background


def test_results_arrive_in_order_although_a_later_item_finishes_first():
    second_is_done, results = Event(), []

    def negate(item):
        if item == 0:
            assert second_is_done.wait(60)
        second_is_done.set()
        return -item

    process_in_background(range(600), negate, results.append)
    assert results == list(range(0, -600, -1))


def test_an_interrupted_producer_loses_no_item():
    is_interrupted, results = Event(), []

    def produce_items():
        yield from range(10)
        is_interrupted.set()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        process_in_background(produce_items(), lambda item: is_interrupted.wait(60) and item, results.append)
    assert results == list(range(10))


@pytest.mark.parametrize("is_endless", [False, True])
def test_an_error_stops_the_producer_and_the_later_results(is_endless):
    counter, results = count(-2), []
    with pytest.raises(ZeroDivisionError):
        process_in_background(counter if is_endless else [-2, -1, 0], lambda item: 2 // item, results.append)
    assert results == [-1, -2] and next(counter) <= BATCH_SIZE + 1
