"""Chromium, set up so that a test neither reads half a page nor gives up on a busy machine."""

import os
from contextlib import contextmanager

import pytest
from playwright.sync_api import Locator, Page, expect, sync_playwright

from tests.support.programs import require

PATIENCE_MS = 60_000
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    program = require(os.environ.get("CHROMIUM", "chromium"))
    expect.set_options(timeout=PATIENCE_MS)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        for owner in (Locator, Page):
            for step in ("click", "press"):
                patch.setattr(owner, step, _then_wait_for_load(getattr(owner, step)))
        with playwright.chromium.launch(executable_path=program, args=_OFFLINE) as browser:
            yield browser


def _then_wait_for_load(step):
    """Playwright's own step returns at the next page's first bytes, when a field may exist without its text."""

    def patient_step(target, *args, **options):
        step(target, *args, **options)
        (target.page if isinstance(target, Locator) else target).wait_for_load_state()

    return patient_step
