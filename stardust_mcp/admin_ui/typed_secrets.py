"""A refused form comes back with what was typed, except for secrets."""

from typing import Any

from stardust_mcp.core.masking import MASK


def withhold_secrets(form: Any) -> None:
    """A form's `typed_secrets()` names the fields. It must refuse the mask, so that none is saved untyped."""
    if not (form.is_bound and hasattr(form, "typed_secrets")):
        return
    for name in form.typed_secrets():
        form.add_error(name, "Type it again: a secret is not sent back to the browser.")
        form.data = form.data.copy()
        form.data[form.add_prefix(name)] = MASK
