"""Counting in several processes."""

import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from stardust_mcp.core import counters
from tests.outages.test_full_disk import fill, small_disk  # noqa: F401

pytestmark = pytest.mark.usefixtures("counting")
FORKS = multiprocessing.get_context("fork")


@contextmanager
def waiting_process():
    """It has counted a call and has a waiting caller. At the end it is killed."""
    has_counted = FORKS.Event()

    def work():
        counters.add("calls")
        with counters.in_progress("waiting"):
            has_counted.set()
            signal.pause()

    child = FORKS.Process(target=work)
    child.start()
    try:
        assert has_counted.wait(60)
        yield
    finally:
        child.kill()
        child.join()


def files(settings):
    return sorted((settings.STARDUST_RUNTIME_DIR / "metrics").glob("*.db"))


def test_a_killed_process_leaves_its_counts_and_its_file_but_no_waiter(settings):
    counters.add("calls")
    for calls in (2, 3, 4):
        with waiting_process():
            assert counters.totals() == {"calls": calls, "waiting": 1}
        assert counters.totals() == {"calls": calls}
    assert len(files(settings)) == 2


def test_a_reset_takes_all_or_nothing():
    with waiting_process():
        with waiting_process():
            pass
        counters.reset()
        assert counters.totals()["calls"] == 2
    counters.reset()
    assert counters.totals() == {}


def test_threads_lose_no_count_while_the_file_grows():
    keys = [f"{number:0100}" for number in range(2000)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: list(map(counters.add, keys)), range(4)))
    assert counters.totals() == dict.fromkeys(keys, 4)


@pytest.mark.parametrize(
    "content", [b"\x01", b"\xff" * 64, b"\x40\0\0\0" + b"\x7f" * 60, b"\x40" + b"\0" * 7 + b"\xf0" * 56]
)
def test_a_damaged_file_is_passed_over_and_begun_again(settings, content):
    with waiting_process():
        pass
    files(settings)[0].write_bytes(content)

    assert counters.totals() == {}
    counters.add("calls")
    assert counters.totals() == {"calls": 1}


def test_a_full_disk_kills_no_process_and_stops_only_new_series(settings, small_disk):  # noqa: F811
    def work():
        counters.add("calls")
        fill(small_disk / "filler")
        assert not all(counters.add(f"{number:0100}") for number in range(2000))
        assert counters.add("calls")
        (small_disk / "filler").unlink()
        assert counters.add("later" * 100)

    child = FORKS.Process(target=work)
    child.start()
    child.join()

    assert (child.exitcode, counters.totals()["calls"], counters.totals()["later" * 100]) == (0, 2, 1)
