"""One project with a row of every kind, for tests that run over the whole registry of actions.

Each folder of tests adds its domain's rows in `furnish(world)` of its own `world.py`.
"""

from importlib import import_module
from importlib.util import find_spec

from django.apps import apps

from actions._selection import NODE_OR_SELECTION, SELECTION

MARK = "zebra"  # in the name of every row, so that a leak shows


class World:
    def __init__(self, owner, mark=MARK):
        self.mark = mark
        self.owner = owner  # the agent to which own rows, such as commands, belong
        self.rows = {}
        self.values = {}  # by parameter or by (action, parameter), where the schema does not tell a good value
        for app in apps.get_app_configs():
            if find_spec(f"tests.{app.label}") and find_spec(f"tests.{app.label}.world"):
                import_module(f"tests.{app.label}.world").furnish(self)

    def add(self, row):
        self.rows[type(row)] = row
        return row

    def __getitem__(self, model):
        return self.rows[model]

    def params(self, action):
        """Valid parameters: the required ones, and those that `values` has for this very action."""
        properties = action.input_schema["properties"]
        chosen = [name for name in properties if (action.name, name) in self.values]
        names = [*action.input_schema.get("required", ()), *chosen]
        return {name: self.value(action, name) for name in names}

    def params_with(self, action, name):
        """Those and one more. A call has one selection of nodes, so another takes its place."""
        params = self.params(action)
        if name in NODE_OR_SELECTION.properties and all(need in action.needs for need in SELECTION.needs):
            params = {key: value for key, value in params.items() if key not in NODE_OR_SELECTION.properties}
        return params | {name: self.value(action, name)}

    def value(self, action, name):
        schema = action.input_schema["properties"][name]
        for key in ((action.name, name), name):
            if key in self.values:
                return self.values[key]
        for need in action.needs:
            if need.field == name and not need.select:
                return [self[need.model].pk] if schema["type"] == "array" else self[need.model].pk
        return (
            schema["enum"][0]
            if "enum" in schema
            else {"string": self.mark, "integer": 1, "boolean": True}[schema["type"]]
        )
