"""The product's settings, with a home and a database of this test process's own.

They are made by way of the environment, so that the servers and commands which tests start share them.
"""

import atexit
import gc
import os
import shutil
import tempfile

from tests.support import stand_ins
from tests.support.programs import free_port

gc.set_threshold(20_000)  # at the default of 700, collecting takes over a tenth of the time

for name in [name for name in os.environ if name.startswith("STARDUST_") and not name.startswith("STARDUST_TEST_")]:
    del os.environ[name]
_home = tempfile.mkdtemp(prefix="stardust-test-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
_programs = tempfile.mkdtemp(prefix="stardust-test-bin-")
atexit.register(shutil.rmtree, _programs, ignore_errors=True)
stand_ins.crontab(_programs)  # so that no app of a test gets into the real one
os.environ.update(
    PATH=f"{_programs}{os.pathsep}{os.environ['PATH']}",
    STARDUST_HOME=_home,
    STARDUST_SSH_CONFIG=os.devnull,
    DOCKER_HOST=f"unix://{_home}/docker.sock",
    DJANGO_ALLOW_ASYNC_UNSAFE="1",  # Playwright runs an event loop in the test's thread
    DATABASE_URL="",
)
TEST_POSTGRES_PORT = None
if os.environ.get("STARDUST_TEST_DATABASE") == "postgresql":
    TEST_POSTGRES_PORT = free_port()
    os.environ["DATABASE_URL"] = f"postgres://stardust@127.0.0.1:{TEST_POSTGRES_PORT}/postgres"

from stardust_mcp.settings import *  # noqa: E402, F403

ALLOWED_HOSTS.append("testserver")  # noqa: F405
PASSWORD_HASHERS = [
    "django.contrib.auth.hashers.MD5PasswordHasher",  # quick
    "django.contrib.auth.hashers.PBKDF2PasswordHasher",
]
WHITENOISE_AUTOREFRESH = True  # looks a file up when it is asked for; otherwise each new test client scans them all
