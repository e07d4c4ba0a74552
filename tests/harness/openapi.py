"""Checking JSON against an OpenAPI file."""


def as_json_schema(node):
    """OpenAPI 3.0 writes `nullable` where JSON Schema has a type."""
    if isinstance(node, list):
        return list(map(as_json_schema, node))
    if not isinstance(node, dict):
        return node
    # Its two kinds of activity require nothing, so each fill is both.
    schema = {"anyOf" if key == "oneOf" else key: as_json_schema(value) for key, value in node.items()}
    return {"anyOf": [{"type": "null"}, schema]} if node.get("nullable") is True else schema
