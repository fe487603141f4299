"""Bounds on what a request holds, checked before it is built: two bytes can stand for a whole object."""

from rest_framework.exceptions import APIException

MAX_ITEMS = 20_000  # in any one list, and spans in a request; the Collector's batches hold 8,192 by default
MAX_VALUES = 2_000_000  # in a request


class Refused(APIException):
    """A request that must not be sent again as it is."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status_code = status


def check_items(count: int, name: str) -> None:
    if count > MAX_ITEMS:
        raise Refused(413, f"{name} may hold {MAX_ITEMS} items at most. Send smaller batches or spans.")


def check_values(count: int) -> None:
    if count > MAX_VALUES:
        raise Refused(413, f"A request may hold {MAX_VALUES} values at most. Send smaller batches or spans.")
