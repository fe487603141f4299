"""Counting queries. Django's own tools would miss an action's, which runs in another thread, and prepared ones."""

from contextlib import contextmanager

import pytest
from django.db.backends.utils import CursorWrapper

from stardust_mcp.core.statements import Statement


@contextmanager
def counted_queries():
    seen = []

    def counting(method):
        def counted(*arguments):
            seen.append(arguments)
            return method(*arguments)

        return counted

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CursorWrapper, "execute", counting(CursorWrapper.execute))
        patch.setattr(Statement, "run", counting(Statement.run))
        yield seen
