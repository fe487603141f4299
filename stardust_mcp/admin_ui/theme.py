"""Plain Django forms in the admin's theme."""

from django import forms
from unfold import widgets
from unfold.fields import UnfoldAdminReadonlyField

from stardust_mcp.admin_ui.html import link

# A read-only relation would link to its row, and name it, whoever may see that. The theme has no hook for this.
UnfoldAdminReadonlyField.get_admin_url = lambda self, field, row: link(row)  # type: ignore[method-assign]

_CLASSES: dict[type[forms.Widget], list[str]] = {
    forms.CheckboxInput: widgets.CHECKBOX_CLASSES,
    forms.Textarea: widgets.TEXTAREA_CLASSES,
    forms.Select: [*widgets.SELECT_CLASSES, "sd-select"],
    forms.RadioSelect: ["sd-choices"],
    forms.Widget: widgets.INPUT_CLASSES,
}


def apply_theme(form: forms.BaseForm) -> forms.BaseForm:
    for field in form.fields.values():
        if isinstance(field, forms.FileField):  # the theme's script fails on any other
            field.widget = widgets.UnfoldAdminFileFieldWidget()
            continue
        classes = next(classes for kind, classes in _CLASSES.items() if isinstance(field.widget, kind))
        field.widget.attrs.setdefault("class", " ".join(classes))
    return form
