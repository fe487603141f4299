"""How one section of an inventory becomes rows. Each app lists its sections as `SECTIONS` in its `inventory` module."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from django.core.exceptions import ValidationError
from django.db import models

from stardust_mcp.core.fields import LinesField
from stardust_mcp.core.models import Named
from stardust_mcp.inventory.batch import Batch, Find, find_by_name
from stardust_mcp.protocol.arguments import suggest

N = TypeVar("N", bound=Named)
Row = Mapping[str, Any]
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


@dataclass(frozen=True)
class Change:
    section: str
    name: str
    created: bool
    keys: list[str]

    @property
    def verb(self) -> str:
        return "created" if self.created else "updated" if self.keys else "unchanged"


class Section(Generic[N]):
    """Rows are matched by name. A key that a row leaves out keeps its value; null puts the default back."""

    key: ClassVar[str]
    model: type[N]
    fields: ClassVar[tuple[str, ...]]  # keys that are fields of the model; a relation is written as a name
    child_keys: ClassVar[tuple[str, ...]] = ()  # keys that `complete` or `apply_children` reads
    refers_to: ClassVar[tuple[str, ...]] = ()  # sections of later apps, which must be applied before it
    default_relations: ClassVar[Mapping[str, Callable[[], Named]]] = {}  # for a relation that is left empty
    # For a model with `bulk_save`, whose only constraint is its name and whose validation reads no other of its rows.
    saves_in_bulk: ClassVar[bool] = False

    def order(self, rows: list[Row]) -> list[Row]:
        """Puts rows that others of this section refer to first."""
        return rows

    def complete(self, instance: N, row: Row) -> None:
        """Fills in what depends on other values, before validation."""

    def apply_children(self, instance: N, row: Row) -> list[str]:
        """Applies the child keys to the saved instance, and returns those that changed something."""
        return []

    def check(self, row: Row) -> None:
        """Validates what needs no database."""
        refuse_unknown_keys(row, ("name", *self.fields, *self.child_keys))
        fields = self.model._meta.fields
        plain = [each.name for each in fields if each.name in self.fields and not each.is_relation]
        values = {key: row[key] for key in plain if key in row}
        draft = self.model(name=row["name"].strip())
        assign(draft, values)
        draft.clean_fields(exclude={each.name for each in fields} - {"name", *values})

    def apply(self, row: Row, batch: Batch | None = None) -> Change:
        """With a batch, a row that `saves_in_bulk` is saved only by its `flush`."""
        refuse_unknown_keys(row, ("name", *self.fields, *self.child_keys))
        find = batch.find if batch else find_by_name
        instance = find(self.model, row["name"])
        created = instance is None
        instance = instance or self.model(name=row["name"].strip())
        changed = assign(instance, {key: row[key] for key in self.fields if key in row}, find)
        for key, default in self.default_relations.items():
            if getattr(instance, f"{key}_id") is None:
                setattr(instance, key, batch.default(default) if batch else default())
        self.complete(instance, row)
        # A related row has just been looked up, and so needs no second query.
        linked = {each.name for each in instance._meta.fields if each.is_relation and getattr(instance, each.attname)}
        instance.clean_fields(exclude=linked)
        instance.clean()
        if batch and self.saves_in_bulk:
            if created or changed:
                batch.save_later(instance)
        else:
            instance.validate_unique()
            instance.validate_constraints()
            if created or changed:
                instance.save()
        return Change(self.key, instance.name, created, changed + self.apply_children(instance, row))


def plain_keys(row: Row) -> dict[str, Any]:
    """Keys mean the same in any letter case."""
    plain: dict[str, Any] = {}
    for key, value in row.items():
        if key.strip().lower() in plain:
            raise ValidationError({key: "Given twice."})
        plain[key.strip().lower()] = value
    return plain


def refuse_unknown_keys(row: Row, known: tuple[str, ...]) -> None:
    for key in row:
        if key not in known:
            raise ValidationError({key: "Unknown key." + (suggest(key, known) or f" Known: {', '.join(known)}.")})


def assign(instance: models.Model, values: Row, find: Find = find_by_name) -> list[str]:
    """Sets each field from its written form, and returns the keys whose value changed."""
    changed = []
    for key, written in values.items():
        field = instance._meta.get_field(key)
        assert isinstance(field, models.Field)
        try:
            value = field.get_default() if written is None else _read(field, written, find)
        except ValidationError as error:
            raise ValidationError({key: error.messages}) from None
        if (value.pk if isinstance(value, Named) else value) != getattr(instance, field.attname):
            changed.append(key)
        setattr(instance, field.name, value)
    return changed


def _read(field: models.Field[Any, Any], written: Any, find: Find) -> Any:
    if isinstance(field, models.JSONField):
        return written
    if isinstance(field, LinesField):
        return field.to_python(written)
    if not isinstance(written, str):
        raise ValidationError("Expected a single value, not a list or a mapping.")
    text = written.strip()
    if isinstance(field, models.ForeignKey):
        target = field.related_model
        assert isinstance(target, type) and issubclass(target, Named)
        return (find(target, text) or target.by_name(text)) if text else None
    if isinstance(field, models.BooleanField):
        return _choose(text, _BOOLEANS, "true, false")
    if not text:
        return field.get_default()
    if field.choices:
        labels = {str(label).lower(): value for value, label in field.flatchoices}
        values = {value: value for value in labels.values() if isinstance(value, str)}
        return _choose(text, labels | values, ", ".join(values or labels))
    return field.to_python(text)


def _choose(text: str, choices: Mapping[str, Any], expected: str) -> Any:
    if text.lower() not in choices:
        raise ValidationError(f"Got {text!r}; expected one of {expected}.")
    return choices[text.lower()]
