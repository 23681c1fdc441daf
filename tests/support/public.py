"""The public surface, found by looking: its packages, names, attributes and callables."""

import functools
import inspect
import pkgutil
import re
from importlib import import_module

import gjc_sdk


@functools.cache
def packages():
    """Return the root and each subpackage that lists public names."""
    found = [module.name for module in pkgutil.iter_modules(gjc_sdk.__path__) if module.ispkg]
    modules = [import_module(f"gjc_sdk.{name}") for name in found if not name.startswith("_")]
    return [gjc_sdk, *(module for module in modules if hasattr(module, "__all__"))]


def exported():
    """Return every public thing by its dotted name. One thing can have several names."""
    return {
        f"{module.__name__}.{key}": getattr(module, key)
        for module in packages()
        for key in module.__all__
    }


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("gjc_sdk")


def attributes(cls):
    """Return a class's public names, with those that only its instances have."""
    names = set()
    for base in filter(is_ours, cls.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        init = vars(base).get("__init__")
        if inspect.isfunction(init) and init.__code__.co_filename.endswith(".py"):
            names |= set(re.findall(r"\bself\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(init)))
    return sorted(name for name in names if not name.startswith("_"))


def callables():
    """Return every public function, constructor, method and property getter, by name."""
    found = {}
    for name, thing in exported().items():
        if inspect.isfunction(thing):
            found[name] = thing
        for key in ("__init__", "__call__", *attributes(thing)) if inspect.isclass(thing) else ():
            member = inspect.getattr_static(thing, key, None)
            member = getattr(member, "fget", None) or getattr(member, "__func__", member)
            if inspect.isfunction(member) and is_ours(member):
                found[f"{name}.{key}"] = member
    return found
