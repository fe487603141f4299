import pytest

from stardust_mcp.core import counters
from tests.metrics.scraping import BEARER, TOKEN, Scrape


@pytest.fixture
def counting(settings, tmp_path, monkeypatch):
    """Metrics are on, and begin at zero."""
    settings.STARDUST_METRICS_TOKEN, settings.STARDUST_RUNTIME_DIR = TOKEN, tmp_path / "run"
    monkeypatch.setattr(counters, "_own", None)


@pytest.fixture
def scrape(db, counting, own_spool, client):
    return lambda: Scrape(client.get("/metrics", headers=BEARER))
