"""A MkDocs hook that writes the reference from the code.

It replaces `<!-- generated: NAME -->`, and the note under it for those who read the source.
No node can be set up without the settings, so settings.md holds those: run this to renew them.
"""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import typer
from pydantic import BaseModel

from ecorad_node import cli
from ecorad_node.settings import Settings, load_settings
from ecorad_node.settings.peers import Remote, Tls
from ecorad_node.settings.routing import Rule
from ecorad_node.store.folder import open_folder
from ecorad_node.web.app import build_app
from ecorad_node.web.problems import MEANINGS

Schema = dict[str, Any]
SETTINGS_PAGE = Path(__file__).with_name("settings.md")
BOUNDS = {"minimum": "from", "exclusiveMinimum": "over", "maximum": "up to"}


def on_page_markdown(markdown: str, **_: Any) -> str:
    parts = {"commands": commands, "http": http}
    marker = re.compile(r"^<!-- generated: (\w+) -->\n(.+\n)*", re.M)
    return marker.sub(lambda found: "\n\n".join(parts[found[1]]()) + "\n", markdown)


def commands() -> Iterator[str]:
    return _command(typer.main.get_command(cli.app), "ecorad")


def _command(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, each in sorted(command.commands.items()):
            yield from _command(each, f"{name} {word}")
        return
    context = typer.Context(command, info_name=name)
    yield f"## {name.removeprefix('ecorad ')}"
    yield command.help
    yield f"```\n{name} {' '.join(command.collect_usage_pieces(context))}\n```"
    records = filter(None, (each.get_help_record(context) for each in command.params))
    if rows := [(f"`{option}`", meaning) for option, meaning in records]:
        yield _table(("Argument or option", "Meaning"), rows)


def settings_page() -> str:
    """The page, with all between its marker and its limits written anew."""
    tables = "\n\n".join(settings())
    between = re.compile(r"(?<=-->\n).*(?=^## Limits)", re.M | re.S)
    return between.sub(lambda _: f"\n{tables}\n\n", SETTINGS_PAGE.read_text())


def settings() -> Iterator[str]:
    sections: dict[str, type[BaseModel]] = {
        "Top level": Settings,
        "`[peers.NAME]`": Remote,
        "`[[rules]]`": Rule,
        "`[tls]`": Tls,
    }
    for title, model in sections.items():
        schema = model.model_json_schema()
        rows = (
            (f"`{name}`", _default(field), _meaning(field, schema))
            for name, field in schema["properties"].items()
        )
        yield f"## {title}"
        yield _table(("Setting", "Default", "Meaning"), rows)


def _default(field: Schema) -> str:
    if "default" not in field:
        return "required"
    value = field["default"]
    is_empty = value in (None, []) or isinstance(value, dict)
    return "none" if is_empty else f"`{json.dumps(value)}`"


def _meaning(field: Schema, root: Schema) -> str:
    """Its description, which it must have, after its choices or before its range."""
    return " ".join(filter(None, (_choices(field, root), field["description"], _range(field))))


def _choices(field: Schema, root: Schema) -> str:
    kind = _resolved(field.get("anyOf", [field])[0], root)
    return f"{' or '.join(f'`{x}`' for x in kind['enum'])}." if "enum" in kind else ""


def _range(field: Schema) -> str:
    limits = [f"{word} {field[key]:,g}" for key, word in BOUNDS.items() if key in field]
    return f"({' '.join(limits)})" if limits else ""


def _resolved(schema: Schema, root: Schema) -> Schema:
    if "$ref" not in schema:
        return schema
    for key in schema["$ref"].split("/")[1:]:
        root = root[key]
    return root


def http() -> Iterator[str]:
    with TemporaryDirectory() as scratch, open_folder(Path(scratch), create=True) as folder:
        document = build_app(folder, load_settings(), print, bool, list).openapi()
    rows = (
        (f"`{method.upper()} {path}`", _operation(operation, document))
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    )
    yield _table(("Request", "Meaning"), rows)
    yield _table(("Status", "Meaning"), ((str(x), text) for x, text in MEANINGS.items()))


def _operation(operation: Schema, document: Schema) -> str:
    query = [
        f"`{x['name']}` {_range(x['schema'])}".strip()
        for x in operation.get("parameters", ())
        if x["in"] == "query"
    ]
    status, answer = min(operation["responses"].items())
    lines = {
        f"**{operation['summary'].capitalize()}.**": operation.get("description", " "),
        "Query:": ", ".join(query),
        "Body:": _content(operation.get("requestBody", {}), document),
        f"Answer {status}:": _content(answer, document) or answer["description"].lower(),
    }
    return "<br>".join(f"{label} {text}" for label, text in lines.items() if text)


def _content(message: Schema, document: Schema) -> str:
    """The keys of its JSON, or else its media types."""
    content = message.get("content", {})
    if "application/json" not in content or len(content) > 1:
        return ", ".join(f"`{x}`" for x in content if x != "application/json")
    schema = content["application/json"]["schema"]
    keys = _resolved(schema.get("items", schema), document).get("properties", ())
    return "a list of " * ("items" in schema) + ", ".join(f"`{x}`" for x in keys)


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = (head, ("---",) * len(head), *rows)
    return "\n".join(f"| {' | '.join(' '.join(x.split()) for x in line)} |" for line in lines)


if __name__ == "__main__":
    SETTINGS_PAGE.write_text(settings_page())
