"""A set of project ids in one text column, for rows that must outlive their projects."""

from collections.abc import Collection, Iterable

from django.db.models import Q

PLATFORM = 0  # stands for whatever belongs to no project, and so to no team


def join_ids(ids: Iterable[int]) -> str:
    return " ".join(map(str, sorted(set(ids))))


def split_ids(text: str) -> set[int]:
    return set(map(int, text.split())) or {PLATFORM}


def all_among(field: str, ids: Collection[int]) -> Q:
    """The rows that name at least one id, and none but these."""
    single = Q(**{f"{field}__in": list(map(str, ids))})
    one = f"({'|'.join(map(str, ids))})"
    return single | Q(**{f"{field}__regex": f"^{one}( {one})+$"}) if len(ids) > 1 else single
