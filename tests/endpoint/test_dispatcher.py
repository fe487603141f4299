"""What holds for any action: the deadline, the caps, and errors that give nothing away."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.sdk import Level, schema
from tests.support.agent import Agent


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def test_an_action_that_only_sleeps_ends_at_the_deadline(db, add_action, settings, release):
    settings.STARDUST_ACTION_TIMEOUT = 0.1
    calls = []

    def sleep(call):
        calls.append(call)
        release.wait()

    add_action(sleep)
    refused = Agent().refusal("sleep")
    assert (refused.code, refused.kind, Entry.objects.last().outcome) == (-32002, "timeout", "timeout")
    assert "STARDUST_ACTION_TIMEOUT" in refused.message
    assert all(call.cancelled.is_set() for call in calls)


def test_a_timeout_parameter_extends_the_deadline_up_to_the_limit(db, add_action, settings):
    settings.STARDUST_ACTION_TIMEOUT = 0.05

    def nap(call):
        return {"cancelled": call.cancelled.wait(0.3)}

    add_action(nap, input_schema=schema.params(timeout=schema.timeout(0)))
    agent = Agent()
    assert agent.invoke("nap", timeout=60) == {"cancelled": False}
    assert "at most 600" in agent.refusal("nap", timeout=601).message


def test_waiting_calls_are_capped_for_each_token_and_in_all(db, add_action, settings, release):
    settings.STARDUST_MAX_WAITING_PER_TOKEN, settings.STARDUST_MAX_WAITING = 2, 3
    started = threading.Semaphore(0)

    def hang(_call):
        started.release()
        return {"released": release.wait()}

    add_action(hang, input_schema=schema.params(timeout=schema.timeout(60)))
    greedy, second, third = Agent(), Agent(), Agent()
    with ThreadPoolExecutor() as threads:
        try:
            waiting = [threads.submit(agent.invoke, "hang") for agent in (greedy, greedy, second)]
            assert all(started.acquire(timeout=60) for _ in waiting)
            own, shared = greedy.refusal("hang"), third.refusal("hang")
            assert (own.kind, shared.kind) == ("busy", "busy")
            assert "(STARDUST_MAX_WAITING_PER_TOKEN)" in own.message
            assert "(STARDUST_MAX_WAITING)" in shared.message
            assert greedy.invoke("node_search", keyword="")["total"] == 0
        finally:
            release.set()
    assert greedy.invoke("hang") == {"released": True}


def test_an_unexpected_error_gives_a_reference_to_the_log_and_no_traceback(db, add_action, caplog):
    def crash(_call):
        raise KeyError("internal detail")

    add_action(crash)
    refused = Agent().refusal("crash")
    assert (refused.code, Entry.objects.last().outcome) == (-32000, "failed")
    assert "internal detail" not in str(refused.error)
    assert refused.error["reference"] in caplog.text
    assert "internal detail" in caplog.text


def test_a_result_past_the_limit_is_refused(db, add_action, settings):
    settings.STARDUST_MAX_REPLY_BYTES = 1000

    def flood(_call):
        return {"text": "x" * 1000}

    add_action(flood)
    assert "STARDUST_MAX_REPLY_BYTES" in Agent().refusal("flood").message


def test_an_action_without_needs_still_needs_its_level(db, add_action):
    def change(_call):
        return {"done": True}

    add_action(change, level=Level.OPERATE)
    assert Agent.with_everything("read").refusal("change").kind == "forbidden"
    assert Agent.with_everything("operate").invoke("change") == {"done": True}
