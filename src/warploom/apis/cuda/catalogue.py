"""Which module declares each call, so that a run imports only those that it uses."""

import marshal
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from warploom.apis.cuda.declarations import DECLARATIONS, Declaration
from warploom.support.cache import cached, digest

_FOLDER = Path(__file__).with_name("calls")
_PACKAGE = "warploom.apis.cuda.calls."
_OLDER = "older_"  # these build on all the others


class Catalogue(NamedTuple):
    modules: dict[str, str]  # empty where a call needs all of them
    deferred: list[str]


def declare_all() -> None:
    for name in sorted((path.stem for path in _FOLDER.glob("[!_]*.py")), key=lambda name: (_OLDER in name, name)):
        import_module(_PACKAGE + name)


@cache
def catalogue() -> Catalogue:
    sources = sorted([*_FOLDER.glob("*.py"), *_FOLDER.parent.glob("*.py")])
    return Catalogue(*marshal.loads(cached("cuda-calls", digest(*map(Path.read_bytes, sources)), _list_calls)))


def declaration_of(name: str) -> Declaration | None:
    if name not in DECLARATIONS and name in (modules := catalogue().modules):
        if modules[name]:
            import_module(modules[name])
        if name not in DECLARATIONS:  # another name for a handler that lives elsewhere
            declare_all()
    return DECLARATIONS.get(name)


def _list_calls() -> bytes:
    declare_all()
    from warploom.apis.cuda.calls.older_forms import UNSUPPORTED_NAMES

    modules = dict.fromkeys(UNSUPPORTED_NAMES, "")
    for name, declaration in DECLARATIONS.items():
        module = declaration.handler.__module__
        if module.startswith("warploom.apis.cuda."):
            modules[name] = module if module.startswith(_PACKAGE) and _OLDER not in module else ""
    return marshal.dumps((modules, [name for name, declaration in DECLARATIONS.items() if declaration.deferred]))
