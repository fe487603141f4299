"""Looks at what is stored, without asking the rotation where that is."""

import re
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.fernet import InvalidToken
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.apps import apps
from django.db import connection

from stardust_mcp.core.fields import EncryptedTextField
from stardust_mcp.monitor.models import Fragment
from stardust_mcp.monitor.traces import fragments

FERNET = re.compile(r"gAAAAA[\w-]{90,}=*")


def encrypted_fields():
    fields = (field for model in apps.get_models() for field in model._meta.local_concrete_fields)
    return [field for field in fields if isinstance(field, EncryptedTextField)]


def plain_values():
    values = {str(f): dict(f.model._base_manager.values_list("pk", f.name)) for f in encrypted_fields()}
    return values | {"spans": {row.pk: str(fragments.unpack(row)) for row in Fragment.objects.all()}}


def opened_by(key):
    """The columns, of all tables, in which the key opens anything."""
    found = set()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names(cursor):
            cursor.execute(f'SELECT * FROM "{table}"')
            names = [f"{table}.{column[0]}" for column in cursor.description]
            for row in cursor.fetchall():
                found |= {name for name, value in zip(names, row, strict=True) if opens(key, value)}
    return found


def opens(key, value):
    if isinstance(value, bytes | memoryview):
        with suppress(InvalidTag, ValueError):
            AESGCM(key.derive("spans")).decrypt(value[:12], value[12:], None)
            return True
    for token in FERNET.findall(str(value)):
        with suppress(InvalidToken):
            key.fernet.decrypt(token)
            return True
    return False
