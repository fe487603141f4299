from tests.conftest import _shared_server, db, django_db_setup, server  # noqa: F401
