"""A dataclass field that is worked out when it is first read."""

from functools import partial
from typing import Any


class Deferred[Value]:
    """Takes a value, or a `partial` that gives it, which unlike a closure can be pickled."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: Any, value: Value | partial[Value]) -> None:
        instance.__dict__[self._name] = value

    def __get__(self, instance: Any, owner: type) -> Value:
        if instance is None:
            raise AttributeError("the field has no default")
        if isinstance(value := instance.__dict__[self._name], partial):
            value = instance.__dict__[self._name] = value()
        return value
