"""The manual's own examples, so that what it says is what is tested."""

import re

from tests.vm.machine import ROOT


def example(page, containing):
    blocks = re.findall(r"^```\w*\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)
    (block,) = [block for block in blocks if containing in block]
    return block
