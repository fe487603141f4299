"""Every browser test relies on this: a step that leaves a page returns only when the next one is whole."""

import time

import pytest

from tests.support.listener import Listener

PAGES = {
    "/": "<!doctype html><form action=/next><button>Go</button></form>",
    "/next?": "<!doctype html><script src=/late.js></script><textarea>whole</textarea>",
}


@pytest.mark.parametrize(
    "step",
    [
        lambda page: page.click("button"),
        lambda page: page.press("button", "Enter"),
        lambda page: page.locator("button").click(),
        lambda page: page.locator("button").press("Enter"),
    ],
    ids=["page.click", "page.press", "locator.click", "locator.press"],
)
def test_a_step_waits_for_the_page_that_it_leads_to(browser, step):
    def answer(heard):
        if heard.path == "/late.js":
            time.sleep(0.5)
        return PAGES.get(heard.path, 404)

    with Listener(answer, content_type="text/html") as site, browser.new_page() as page:
        page.goto(site.url)
        step(page)

        assert page.evaluate("document.querySelector('textarea')?.value") == "whole"
