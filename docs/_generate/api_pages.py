"""The API pages, made from the package as it is imported.

Reading the source instead would show what exists only for type checkers, and would miss the
methods that the blocking clients get at run time.
"""

import ast
import functools
import inspect
import re
import sys
import typing
from enum import Enum
from importlib import import_module
from itertools import groupby
from pathlib import Path
from textwrap import dedent
from types import UnionType

import attrs
from tables import members, table

from gjc_sdk.inspect import recipe
from gjc_sdk.inspect.recipe import Group, Spec

DOCS = Path(__file__).parents[1]
ADD_ONS = ("tasks", "coordinator", "hermes", "watch", "webhook", "afk", "testing")
CORE = ("gjc_sdk", "gjc_sdk.classify", "gjc_sdk.discover", "gjc_sdk.inspect")
PAGES_BY_MODULE = {
    "client": ("blocking_client", "client"),
    "labels": ("classify.field",),
    "errors": ("errors",),
    "writing": ("operate", "runner", "live", "classify.status"),
}
"""Where the core's names go, by the module that defines them. The rest are about reading."""

GUIDES = ("reading", "operating", "controls", "connecting", "labels")
CALLED_ON = {"Client": "gjc", "Field": "print(snap.state"}
"""The classes whose methods get examples from the guides, and what precedes a call there."""

JSON_METHODS = ("to_dict", "to_json", "from_dict", "from_json")
LINE_LENGTH = 72
MISSING = inspect.Parameter.empty


class Export(typing.NamedTuple):
    page: str
    module: str
    name: str
    thing: object


@functools.cache
def exports():
    """List every public name once. A type's own name comes before any other name for it."""
    found = []
    for module in (*CORE, *(f"gjc_sdk.{name}" for name in ADD_ONS)):
        for name in import_module(module).__all__:
            thing = getattr(import_module(module), name)
            if not any(known.thing is thing and known.name == name for known in found):
                found.append(Export(_page_of(module, name, thing), module, name, thing))
    return sorted(found, key=lambda e: (_is_second_name(e), _twin(e.thing) is None, e.name.lower()))


def _page_of(module, name, thing):
    home = _home(name, thing).removeprefix("gjc_sdk.") if module in CORE else module[8:]
    if home.partition(".")[0] in ADD_ONS:
        return home.partition(".")[0]
    return next((page for page, at in PAGES_BY_MODULE.items() if home.startswith(at)), "reading")


def _is_alias(thing):
    return typing.get_origin(thing) is not None


def _is_second_name(export):
    return not _is_alias(export.thing) and export.thing.__name__ != export.name


def _home(name, thing):
    return _alias_source(name, thing)[0] if _is_alias(thing) else thing.__module__


def _alias_source(name, thing):
    """Find where a type alias is defined: its module, its expression and its docstring."""
    for module in list(sys.modules.values()):
        if module.__name__.startswith("gjc_sdk.") and vars(module).get(name) is thing:
            body = ast.parse(inspect.getsource(module)).body
            for node, after in zip(body, [*body[1:], None], strict=True):
                target = getattr(node, "target", None) or getattr(node, "targets", [None])[0]
                if getattr(target, "id", None) == name:
                    doc = inspect.cleandoc(after.value.value) if isinstance(after, ast.Expr) else ""
                    return module.__name__, ast.unparse(node.value), doc
    raise LookupError(name)


def _twin(thing):
    """Return the async class whose methods a blocking class has."""
    name = f"Async{getattr(thing, '__name__', '')}"
    return getattr(sys.modules[thing.__module__], name, None) if inspect.isclass(thing) else None


def _link(thing, prefix=""):
    export = next((export for export in exports() if export.thing is thing), None)
    return export and f"[{export.name}]({prefix}{export.page}.md#{export.name})"


def _linked(annotation, module):
    """Link the public names in an annotation, and spell out the private aliases."""

    def replace(hit):
        thing = sys.modules[module]
        for name in hit[0].split("."):
            thing = getattr(thing, name, MISSING)
        if link := _link(thing):
            return link
        if _is_alias(thing) and typing.get_args(thing):
            return _spelled(thing, "")
        return hit[0].rpartition(".")[2].removesuffix("_co")

    if not isinstance(annotation, str):
        return _spelled(annotation, "")
    return re.sub(r"""(?<!['"\w])[A-Za-z][\w.]*""", replace, annotation.replace("[", "&#91;"))


def _spelled(kind, prefix):
    if link := _link(kind, prefix):
        return link
    if isinstance(kind, list):
        return f"&#91;{', '.join(_spelled(item, prefix) for item in kind)}]"
    origin, inner = typing.get_origin(kind), [_spelled(k, prefix) for k in typing.get_args(kind)]
    if origin in (typing.Union, UnionType):
        return " | ".join(inner)
    if inner:
        return f"{_spelled(origin, prefix)}&#91;{', '.join(inner)}]"
    words = {Ellipsis: "...", type(None): "None"}
    return words.get(kind) or getattr(kind, "__name__", None) or repr(kind)


def _as_html(code):
    """Keep Markdown from reading a type's punctuation, but not its links."""
    pieces = re.split(r"(\[\w+\]\([\w./#]+\))", code)
    pieces[::2] = [re.sub(r"[][|*_<>]", lambda c: f"&#{ord(c[0])};", p) for p in pieces[::2]]
    return "".join(pieces)


def _type_of(kind, prefix):
    return f'<span class="type">{_as_html(_spelled(kind, prefix))}</span>'


def _type(annotation, module):
    return f'<span class="type">{_as_html(_linked(annotation, module))}</span>'


def _signature(name, function, *, blocking=False):
    """Write a signature on one line, or with one parameter a line if it is long."""
    real = inspect.signature(function).parameters
    function = [function, *typing.get_overloads(function)][-1]
    signature, module, words = inspect.signature(function), function.__module__, []
    for parameter in signature.parameters.values():
        if parameter.name in ("self", "cls") or parameter.name.startswith("_"):
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and not any(w[0] == "*" for w in words):
            words.append("*")
        word = str(parameter.replace(annotation=MISSING, default=MISSING))
        if parameter.annotation is not MISSING:
            word += f": {_linked(parameter.annotation, module)}"
        if (default := real[parameter.name].default) is not MISSING:
            shown = repr(default)
            is_plain = len(shown) <= 40 and "<" not in shown and shown != "NOTHING"
            word += f" = {shown if is_plain else '...'}"
        words.append(word)
    returns = signature.return_annotation
    if blocking and inspect.isasyncgenfunction(function):
        returns = returns.removeprefix("Async").replace(", None]", "]")
    if inspect.isgeneratorfunction(getattr(function, "__wrapped__", None)) and not blocking:
        returns = returns.replace("Iterator", "ContextManager")
    has_result = returns is not MISSING and function.__name__ != "__init__"
    arrow = f" -> {_linked(returns, module)}" if has_result else ""
    if inspect.iscoroutinefunction(function) and not blocking:
        name = f"async {name}"
    line = f"{name}({', '.join(words)}){arrow}"
    if len(re.sub(r"\[(\w+)\]\(.*?\)", r"\1", line)) <= LINE_LENGTH:
        return _box([line])
    return _box([f"{name}(", *(f"{word}," for word in words), f"){arrow}"])


def _box(lines):
    spans = " ".join(f"<span>{_as_html(line)}</span>" for line in lines)
    return f"{spans}\n{{ .signature }}"


def _sections(doc):
    """Part a docstring into its text and its sections, such as `Args`."""
    text, *rest = re.split(r"\n\n([A-Z]\w+):\n", doc or "")
    return text, {title: dedent(body) for title, body in zip(rest[::2], rest[1::2], strict=True)}


def _entries(body):
    found = re.findall(r"^(\*{0,2}\w+): (.*(?:\n {4}.*)*)", body, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in found}


def _described(doc):
    text, sections = _sections(doc)
    parts = [text]
    for title, body in sections.items():
        if title in ("Args", "Raises"):
            rows = ([f"`{name}`", meaning] for name, meaning in _entries(body).items())
            parts.append(table(["Argument" if title == "Args" else title, "Meaning"], rows))
        elif title == "Returns":
            parts.append(f"**Returns:** {body}")
        elif title != "Attributes":
            parts.append(body)
    return parts


def _example(call, doc):
    """Borrow the shortest example of a method from the guides, if it has none."""
    found = [
        (code, guide)
        for guide in GUIDES
        for code in re.findall(r"```python\n.*?```", (DOCS / f"{guide}.md").read_text(), re.DOTALL)
        if call in code and "Example:" not in (doc or "")
    ]
    code, guide = min(found, key=lambda pair: len(pair[0]), default=(None, None))
    return [f"An example from [the guide](../{guide}.md):", code] if code else []


def _own_classes(cls):
    return [base for base in cls.__mro__ if base.__module__.startswith("gjc_sdk")]


def _attributes(cls):
    """Return a row for each public attribute and property: its name, type and meaning."""
    types, meanings = {}, {}
    # An error's base class has a section of its own.
    for base in [cls] if issubclass(cls, Exception) else reversed(_own_classes(cls)):
        documented = _entries(
            _sections(inspect.cleandoc(base.__doc__ or ""))[1].get("Attributes", "")
        )
        given = getattr(base.__init__, "__annotations__", {})
        hints = inspect.get_annotations(base)
        hints |= {name: given[name] for name in documented if name in given and name not in hints}
        for name, member in vars(base).items():
            if isinstance(member, property):
                hints[name], documented[name] = (
                    member.fget.__annotations__["return"],
                    member.__doc__,
                )
            elif isinstance(member, Spec):
                hints[name], documented[name] = (
                    hints[name].replace("Spec", "Field"),
                    f"{member.doc}.",
                )
        for name, hint in hints.items():
            if "ClassVar" not in str(hint):
                types.pop(name, None)  # It goes where the class that declared it last has it.
                types[name] = _type(getattr(hint, "__forward_arg__", hint), base.__module__)
        meanings |= documented
    return [
        [f"`{name}`", types.get(name, ""), " ".join((meanings.get(name) or "").split())]
        for name in types | meanings
        if not name.startswith("_")
    ]


def _methods(cls):
    names = dict.fromkeys(name for base in _own_classes(cls) for name in vars(base))
    is_document = hasattr(cls, "from_json")
    return {
        name: member
        for name in names
        if not name.startswith("_") and not (is_document and name in JSON_METHODS)
        if inspect.isfunction(member := getattr(cls, name, None)) or inspect.ismethod(member)
    }


def _enum(cls):
    meanings = members(cls)
    rows = [
        [f"`{member.name}`", f"`{member.value!r}`", meanings.get(member.name)] for member in cls
    ]
    head = ["Member", "Value", "Meaning"][: 3 if meanings else 2]
    return [_sections(inspect.getdoc(cls))[0], table(head, (row[: len(head)] for row in rows))]


def _is_made_by_users(cls):
    """Results and errors are made by the package, so their constructors would only distract."""
    if attrs.has(cls):
        is_result = any(field.kw_only or field.name[0] == "_" for field in attrs.fields(cls))
        return not is_result or cls.__name__.endswith(("Options", "Settings", "Spec"))
    takes_arguments = inspect.isfunction(cls.__init__) and cls.__init__.__module__[:7] == "gjc_sdk"
    return takes_arguments and not issubclass(cls, Exception | Group)


def _class(name, cls):
    twin = _twin(cls)
    source, doc = twin or cls, inspect.cleandoc(cls.__doc__ or "")
    if twin:
        doc = inspect.getdoc(twin).replace("`async with`", "`with`")
    parts = [_signature(name, source.__init__)] if _is_made_by_users(source) else []
    parts += _described(doc)
    if bases := list(filter(None, map(_link, cls.__bases__))):
        parts.append(f"It is a kind of {bases[0]}.")
    if hasattr(cls, "from_json") and isinstance(getattr(cls, "schema", None), str):
        parts.append(f"`to_json` gives the [document](../documents.md) `{cls.schema}`.")
    if rows := _attributes(source):
        width = 3 if any(row[2] for row in rows) else 2
        parts.append(table(["Attribute", "Type", "Meaning"][:width], (r[:width] for r in rows)))
    for key, method in _methods(source).items():
        if twin and key == "aclose":
            key = "close"
        if issubclass(cls, Exception) and key not in vars(cls):
            continue
        parts.append(f'### {name}.{key} {{ #{name}.{key} data-toc-label="{key}" }}')
        parts += [_signature(key, method, blocking=bool(twin)), *_described(inspect.getdoc(method))]
        if name in CALLED_ON:
            parts += _example(f"{CALLED_ON[name]}.{key}(", method.__doc__)
    return parts


def _section(export):
    name, thing = export.name, export.thing
    if _is_alias(thing):
        module, expression, doc = _alias_source(name, thing)
        return [_box([f"{name} = {_linked(expression, module)}"]), doc]
    if _is_second_name(export):
        return [f"Another name for {_link(thing)}."]
    if inspect.isfunction(thing):
        return [_signature(name, thing), *_described(inspect.getdoc(thing))]
    if blocking := next((e.thing for e in exports() if _twin(e.thing) is thing), None):
        return [
            f"It has the arguments and the methods of {_link(blocking)}. Use it in `async with`, "
            "`await` its methods, and use `async for` with those that yield. `close` is `aclose`."
        ]
    return _enum(thing) if issubclass(thing, Enum) else _class(name, thing)


def page(name):
    parts = []
    for export in exports():
        if export.page == name:
            parts.append(f"## {export.name} {{ #{export.name} }}")
            parts += [f"`from {export.module} import {export.name}`", *_section(export)]
    return "\n\n".join(filter(None, parts))


def fields():
    def row(field):
        rule = f" It is `{field.omitted}` if GJC leaves it out." * (field.omitted is not None)
        best = "inferred" if field.derived or field.estimate else "confirmed"
        return [f"`{field.name}`", _type_of(field.kind, "api/"), best, f"{field.doc}.{rule}"]

    by_group = groupby(recipe.table().values(), lambda field: field.name.partition(".")[0])
    sections = []
    for name, group in by_group:
        members = list(group)
        source = f"These come from GJC's `{members[0].source}`.\n\n" * (len(members) > 1)
        rows = table(["Field", "Type", "Best label", "Meaning"], map(row, members))
        sections.append(f"## {name}\n\n{source}{rows}")
    return "\n".join(sections)
