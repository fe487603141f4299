import importlib
import itertools
import sys

import pytest
from django.core.exceptions import ImproperlyConfigured

import actions
from stardust_mcp.dispatch import registry

SOUND = '''
from stardust_mcp.sdk import Action, Level, schema

class Hello(Action):
    """Greets."""
    name = "hello"
    module = "extra"
    level = Level.READ
    input_schema = schema.params()

    def run(self, call):
        return {}
'''
_numbers = itertools.count()


@pytest.fixture
def start_with(tmp_path, monkeypatch):
    """Discovers the actions as `serve` does, from a folder that holds one file."""

    def start(source):
        folder = tmp_path / f"extra{next(_numbers)}"
        folder.mkdir()
        (folder / "dropped.py").write_text(source)
        monkeypatch.setattr(actions, "__file__", str(tmp_path / "__init__.py"))
        monkeypatch.setattr(actions, "__path__", [str(tmp_path)])
        monkeypatch.setattr(registry, "actions", {})
        monkeypatch.setattr(registry.action_set, "known_names", set())
        importlib.invalidate_caches()
        registry.load()
        registry.check_schemas()

    yield start
    for name in [name for name in sys.modules if name.startswith("actions.extra")]:
        del sys.modules[name]


def test_a_file_in_a_new_folder_is_the_whole_job(start_with):
    start_with(SOUND)
    assert registry.actions["hello"].description == "Greets."


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_module", "no_such_module"),
        ("def (", "invalid syntax"),
        (SOUND + "class Twin(Hello):\n    'Again.'", "is declared in"),
        (SOUND.replace("level = Level.READ", ""), "needs a level"),
        (SOUND.replace('"""Greets."""', ""), "needs a docstring"),
        (SOUND.replace('name = "hello"', ""), "has no name"),
        (SOUND.replace("def run", "def walk"), "abstract"),
        (SOUND.replace("schema.params()", "{'type': 'thing'}"), "schema is invalid"),
        (SOUND.replace("schema.params()", "{'type': 'object', 'anyOf': [{}]}"), "anyOf at its root"),
    ],
)
def test_a_faulty_action_stops_start_up_and_names_its_file(start_with, source, cause):
    with pytest.raises(ImproperlyConfigured, match=rf"dropped\.py.*{cause}"):
        start_with(source)
