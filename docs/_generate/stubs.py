"""Write the stub of each blocking client, from the source of its async twin.

A blocking client gets its verbs at run time. Editors, type checkers and the manual read these.
"""

import ast
import inspect
import subprocess
import sys
import textwrap
from pathlib import Path

import gjc_sdk.afk
import gjc_sdk.coordinator
import gjc_sdk.tasks

TWINS = {
    gjc_sdk.Client: gjc_sdk.AsyncClient,
    gjc_sdk.coordinator.Coordinator: gjc_sdk.coordinator.AsyncCoordinator,
    gjc_sdk.afk.Runner: gjc_sdk.afk.AsyncRunner,
    gjc_sdk.tasks.TaskQueue: gjc_sdk.tasks.AsyncTaskQueue,
}
HEADER = """\
# Written by `make generate`. Change the async class instead.
from collections.abc import Generator
from gjc_sdk._base.clients import Blocking
"""


def stub_path(cls):
    return Path(inspect.getfile(cls)).with_suffix(".pyi")


def method(function):
    """Return a method's signature and docstring, without `async` and with its defaults' values."""
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    for defaults in (node.args.defaults, node.args.kw_defaults):
        for index, default in enumerate(defaults):
            if isinstance(default, ast.Name):
                defaults[index] = ast.Constant(inspect.unwrap(function).__globals__[default.id])
    returns = ast.unparse(node.returns)
    if inspect.isasyncgenfunction(function):
        returns = returns.removeprefix("Async").replace(", None]", "]")
    body = f'"""{inspect.getdoc(function)}\n"""' if function.__doc__ else "..."
    head = f"def {node.name}({ast.unparse(node.args)}) -> {returns}:\n"
    return head + textwrap.indent(body, "    ")


def names_for(module):
    """Import whatever a module imports or defines. What no signature uses is removed again."""
    for node in ast.walk(tree := ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom) and node.module != "__future__":
            yield from (f"from {node.module} import {alias.name}\n" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield f"{ast.unparse(node)}\n"
    for node in (n for top in tree.body for n in (top.body if isinstance(top, ast.If) else [top])):
        for target in node.targets if isinstance(node, ast.Assign) else ():
            yield f"from {module.__name__} import {ast.unparse(target)}\n"


def stub(cls):
    twin = TWINS[cls]
    bases = [base for base in twin.__mro__ if base.__module__.startswith("gjc_sdk")]
    doc = inspect.getdoc(cls)
    doc += "".join(f"\n\n{part}" for part in inspect.getdoc(twin).split("\n\n")[1:])
    members = [f'"""{doc}\n"""', method(twin.__init__)]
    for name in dict.fromkeys(name for base in bases for name in vars(base)):
        if name in vars(cls) and not name.startswith("_"):
            member = getattr(twin, name)
            is_property = isinstance(member, property)
            members.append(f"@property\n{method(member.fget)}" if is_property else method(member))
    imports = sorted({line for base in bases for line in names_for(inspect.getmodule(base))})
    body = textwrap.indent("\n".join(members), "    ")
    return f"{HEADER}{''.join(imports)}\nclass {cls.__name__}(Blocking):\n{body}\n"


if __name__ == "__main__":
    for cls in TWINS:
        stub_path(cls).write_text(stub(cls))
    for step in (["check", "--select=F401,F811,I", "--fix"], ["format"]):
        subprocess.run([sys.executable, "-m", "ruff", *step, "--quiet", *map(stub_path, TWINS)])
