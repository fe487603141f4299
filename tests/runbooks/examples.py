from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.inventory import inventory_file
from stardust_mcp.inventory.apply import apply
from tests.support.server import ROOT


def apply_examples(paths=None):
    """The shipped runbooks, with a test's own folders in place of the system's."""
    text = (ROOT / "examples/runbooks.yaml").read_text()
    for system, own in (paths or {}).items():
        assert system in text
        text = text.replace(system, str(own))
    apply(SYSTEM, inventory_file.parse(text.encode(), "the examples"))
