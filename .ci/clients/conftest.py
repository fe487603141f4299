from tests.conftest import _shared_server, db, django_db_setup, server  # noqa: F401
from tests.oauth.conftest import _oauth_server, oauth_server, operator, shop  # noqa: F401
