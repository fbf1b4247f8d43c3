"""A cached property that one request cannot hold up for the others."""

from contextlib import nullcontext
from functools import cached_property as _locking  # noqa: TID251
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached_property(_locking[Value]):
    """Python 3.11's has one lock for all instances, so one request's long computation would stall every other's."""

    def __set_name__(self, owner: type[Any], name: str) -> None:
        super().__set_name__(owner, name)
        self.lock = nullcontext()
