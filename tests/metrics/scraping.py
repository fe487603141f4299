import re

from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import ROOT

TOKEN = "$a-token-for-prometheus"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
MANUAL = (ROOT / "docs/metrics.md").read_text()
SCRAPE_CONFIG, RULES = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)


class Scrape:
    """`scrape("nodes", status="online")` is the sum of the series that match, or None without any."""

    def __init__(self, response):
        assert response.status_code == 200, response.text
        self.text, self.families = response.text, list(text_string_to_metric_families(response.text))

    def __call__(self, name, **labels):
        values = [each.value for each in self.samples(name) if labels.items() <= each.labels.items()]
        return sum(values) if values else None

    def samples(self, name):
        return [each for family in self.families for each in family.samples if each.name == f"stardust_{name}"]
