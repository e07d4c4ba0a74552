"""Write docs/specs and the client's structs. Run it with the project's Python after a struct or a tool changes."""

import json
from pathlib import Path

import msgspec

from foliocast import __version__
from mcp_gateway.tools import listing
from schemas.alerts import AlertEvent
from schemas.errors import ErrorReply
from schemas.events import Event
from schemas.names import Names
from schemas.refresh import RefreshRequest
from schemas.snapshot import Snapshot
from scripts import client_structs

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "docs" / "specs"
CLIENT_STRUCTS = ROOT / "client" / "foliocast_client" / "structs.py"
NAMES = Names("foliocast")


def on_the_wire(node):
    """msgspec describes a Decimal as text, and foliocast writes a number."""
    if isinstance(node, list):
        return list(map(on_the_wire, node))
    if not isinstance(node, dict):
        return node
    if node.get("format") == "decimal":
        return {"type": "number"}
    return {key: on_the_wire(value) for key, value in node.items()}


def described(kinds, ref_template):
    refs, definitions = msgspec.json.schema_components(
        kinds, ref_template=ref_template, schema_hook=lambda kind: {"type": "string", "format": "date-time"}
    )
    return refs, on_the_wire(definitions)


def json_schema(kind):
    [ref], definitions = described([kind], "#/$defs/{name}")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **ref, "$defs": definitions}


def asyncapi():
    kinds = {"event": Event, "snapshot": Snapshot, "refresh": RefreshRequest, "error": ErrorReply, "alert": AlertEvent}
    refs, definitions = described(kinds.values(), "#/components/schemas/{name}")
    del definitions["RefreshRequest"]["properties"]["_must_store"]  # private
    del definitions["RefreshRequest"]["properties"]["_poll"], definitions["Poll"], definitions["EventMark"]  # private
    account = {"account": {"description": "The account id, with each UTF-8 byte outside A-Z a-z 0-9 _ - written =XX."}}

    def channel(address, description, *messages):
        used = {name: {"$ref": f"#/components/messages/{name}"} for name in messages}
        where = {"address": f"{address}{{account}}", "parameters": account} if address else {"address": None}
        return {**where, "description": description, "messages": used}

    def operation(action, name, **more):
        return {"action": action, "channel": {"$ref": f"#/channels/{name}"}, **more}

    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "foliocast worker",
            "version": __version__,
            "description": "Names begin with FOLIOCAST_NAMESPACE. Ignore fields and values that you do not know.",
        },
        "defaultContentType": "application/json",
        "servers": {"nats": {"host": "127.0.0.1:4222", "protocol": "nats"}},
        "channels": {
            "trades": channel(NAMES.trades(""), f"In the stream {NAMES.stream}. Any body causes a rebuild.", "event"),
            "snapshots": channel(f"$KV.{NAMES.bucket}.", f"A key of the bucket {NAMES.bucket}. Watch it.", "snapshot"),
            "refresh": channel(NAMES.refresh(""), "Without a reply subject it only keeps the account warm.", "refresh"),
            "alerts": channel(NAMES.alerts(""), "In no stream. An event may come twice, with one id.", "alert"),
            "replies": channel(None, "The reply subject of a refresh request.", "snapshot", "error"),
        },
        "operations": {
            "consumeEvent": operation("receive", "trades"),
            "writeSnapshot": operation("send", "snapshots"),
            "publishAlert": operation("send", "alerts"),
            "answerRefresh": operation("receive", "refresh", reply={"channel": {"$ref": "#/channels/replies"}}),
        },
        "components": {
            "messages": {name: {"payload": ref} for name, ref in zip(kinds, refs, strict=True)},
            "schemas": definitions,
        },
    }


def documents():
    contents = {
        "snapshot.schema.json": json_schema(Snapshot),
        "event.schema.json": json_schema(Event),
        "alert.schema.json": json_schema(AlertEvent),
        "asyncapi.json": asyncapi(),
        "tools.json": listing(read_only=False, account_kind="paper_simulated", has_database=True),
    }
    texts = {FOLDER / name: json.dumps(content, indent=2) + "\n" for name, content in contents.items()}
    return {**texts, CLIENT_STRUCTS: client_structs.source()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in documents().items():
        path.write_text(text)
