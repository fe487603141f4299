"""The names in an inventory's `members`, as people type and save them."""

from unicodedata import normalize

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError

from stardust_mcp.access import members
from stardust_mcp.fleet.models import Project


@pytest.mark.parametrize("written", [normalize("NFD", "équipe"), "ÉQUIPE", " équipe "])
def test_another_spelling_names_the_same_group(db, written):
    project = Project.default()
    assert members.replace_all(project, [{"group": "équipe", "role": "viewer"}])
    assert not members.replace_all(project, [{"group": written, "role": "viewer"}])
    assert [group.name for group in Group.objects.all()] == ["équipe"]


def test_the_exact_letter_case_settles_a_choice(db):
    lower, _ = Group.objects.create(name="ops"), Group.objects.create(name="Ops")
    assert members.group_named("ops") == lower
    with pytest.raises(ValidationError, match="Give the exact letter case"):
        members.group_named("OPS")


def test_a_missing_role_is_named(db):
    with pytest.raises(ValidationError, match="The role of ops is missing"):
        members.replace_all(Project.default(), [{"group": "ops"}])
