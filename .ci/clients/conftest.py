from tests.conftest import _shared_server, _sqlite_template, db, django_db_setup, server  # noqa: F401
from tests.oauth.conftest import _oauth_server, oauth_server, operator, shop  # noqa: F401
