"""Modules that load on first use, so that a program pays only for the verbs that it calls."""

from importlib import import_module


class LazyModule:
    """Stands for a module. `importlib.util.LazyLoader` is not thread-safe on Python 3.11."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> object:
        return getattr(import_module(self._name), attribute)
