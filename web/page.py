"""The page as one HTML file, which loads nothing else. An MCP App must be that, and no Node is at hand to bundle it.

The scripts are ES modules that use only named imports, and no top-level name twice. So they can simply be joined.
"""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_TYPE_COMMENT = re.compile(r"^ */\*\*.*?\*/\n", re.MULTILINE | re.DOTALL)


class Page(NamedTuple):
    """`policy` is its Content-Security-Policy, which lets only its own script and style run."""

    html: str
    policy: str


@cache
def page(place: Literal["browser", "chat"]) -> Page:
    """The one for a chat has no code that approves or halts."""
    modules: dict[str, str] = {}
    _add_module(f"{place}.js", modules)
    script = "\n".join(modules.values())
    style = _read("page.css")
    html = _read("page.html").replace("<style></style>", f"<style>{style}</style>")
    html = html.replace('<script type="module"></script>', f'<script type="module">{script}</script>')
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    )
    return Page(html, policy)


def _add_module(name: str, modules: dict[str, str]) -> None:
    """After those that it imports."""
    source = _read(name)
    for imported in _IMPORT.findall(source):
        if imported not in modules:
            _add_module(imported, modules)
    modules[name] = _EXPORT.sub("", _IMPORT.sub("", _TYPE_COMMENT.sub("", source)))


def _read(name: str) -> str:
    return (files("web") / "static" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
