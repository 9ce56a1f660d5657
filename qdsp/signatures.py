"""Keeps `help()` readable."""

import inspect
from typing import Any


def shorten_for_help(public: Any) -> None:
    """Hide the type hints of a function, or of the functions of a class or of a module's API.

    `help` would spell out NumPy's ArrayLike in four lines for each argument. Type checkers read
    the source, and `typing.get_type_hints` still gives them.
    """
    if inspect.isfunction(public):
        parameters = inspect.signature(public).parameters.values()
        bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
        vars(public)["__signature__"] = bare
    elif inspect.ismodule(public):
        for name in public.__all__:
            shorten_for_help(getattr(public, name))
    elif inspect.isclass(public):
        for member in filter(inspect.isfunction, vars(public).values()):
            shorten_for_help(member)
