from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.catalog.apps import Program
from tests.support import rows


@pytest.fixture
def program(app):
    return Program(app)


def test_an_app_pulls_its_own_published_config_in_clear(writer, program):
    writer.stage(DB_PASSWORD="in the clear", A="all")
    writer.publish("eu", A="eu")
    writer.stage(A="only staged")

    reply = program.get("config", scope="eu")

    assert reply.json() == {"version": 1, "configs": {"A": "eu", "DB_PASSWORD": "in the clear"}}
    assert reply["Cache-Control"] == "no-store"
    assert Program(rows.app("billing")).get("config").json() == {"version": 0, "configs": {}}


@pytest.mark.parametrize("form", ["{}", "W/{}", '"other", {}'])
def test_the_etag_holds_until_a_publish(writer, program, form):
    headers = {"If-None-Match": form.format(program.get("config")["ETag"])}
    writer.stage(A="1")
    assert program.get("config", headers).status_code == 304

    writer.publish()

    assert program.get("config", headers).status_code == 200


def test_a_long_poll_ends_with_the_next_version(server, writer, program):
    headers = {"If-None-Match": program.get("config")["ETag"]}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(program.call, server, "config?wait=25", headers=headers)
        assert program.call(server, "config?wait=1", headers=headers)[0] == 304
        assert not waiting.done()

        writer.publish(A="1")

        assert waiting.result()[:2] == (200, {"version": 1, "configs": {"A": "1"}})
