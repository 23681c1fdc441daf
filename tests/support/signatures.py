"""Signatures as the pinned list of public names spells them."""

import inspect


def call(name, function):
    """Spell a signature without types, whose spelling differs between Pythons."""
    spelled = []
    for p in inspect.signature(function).parameters.values():
        if p.kind is p.KEYWORD_ONLY and not any(word.startswith("*") for word in spelled):
            spelled.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        is_plain = isinstance(p.default, int | float | str | None)
        default = "" if p.default is p.empty else f"={p.default!r}" if is_plain else "=..."
        spelled += [stars + p.name + default] * (p.name != "self")
    return f"{name}({', '.join(spelled)})"
