from stardust_mcp.configs.published import environment
from tests.support.agent import Agent


class Writer(Agent):
    """An agent that works on one app's config."""

    def __init__(self, app, level="operate", **token_fields):
        super().__init__(app, level=level, **token_fields)
        self.app = app

    def invoke(self, action, /, **params):
        return super().invoke(action, **{"app_id": self.app.pk} | params)

    def stage(self, scope="", **configs):
        return self.invoke("config_set", configs=configs, scope=scope)

    def publish(self, scope="", **configs):
        return self.invoke("config_set", configs=configs, scope=scope, publish=True)

    def refused(self, **configs):
        return self.refusal("config_set", configs=configs, publish=True)

    def sees(self, scope=""):
        return {record["key"]: record["value"] for record in self.invoke("config_get", scope=scope)["records"]}

    @property
    def in_effect(self):
        return environment(self.app).variables
