"""JSON Schemas for report.json and the target file: `python -m harness.report.schemas FOLDER`."""

import ast
import inspect
import json
import sys
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from harness.results.base import Record, StoredReasons
from harness.results.merged import ANY_REPORT
from harness.target import Target


@cache
def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """The docstring under each field. pydantic could read these, but would slow every start."""
    found = {}
    for own in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        body = _classes(own.__module__)[own.__name__].body
        for line, after in pairwise([*body, None]):
            if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name):
                is_text = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
                found[line.target.id] = (
                    ast.literal_eval(ast.unparse(after)) if after and is_text else ""
                )
    return {
        n: inspect.cleandoc(text) for n, text in found.items() if text and n in model.model_fields
    }


@cache
def _classes(module: str) -> dict[str, ast.ClassDef]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # it would only repeat the key

    def model_schema(self, schema: Any) -> dict[str, Any]:
        document = super().model_schema(schema)
        for name, text in descriptions(schema["cls"]).items():
            key = schema["cls"].model_fields[name].alias or name
            document.get("properties", {}).get(key, {}).setdefault("description", text)
        if issubclass(schema["cls"], Record) and schema["cls"].reason_fields():
            beside = StoredReasons.model_json_schema(schema_generator=_Generator)
            document["properties"] |= beside["properties"]
        return document


def schemas() -> dict[str, str]:
    """The text of each, by file name."""
    report = ANY_REPORT.json_schema(schema_generator=_Generator)
    del report["discriminator"]  # OpenAPI's word, not JSON Schema's
    for definition in report["$defs"].values():
        if "format" in definition.get("properties", ()):
            definition["required"] += ["format", "kind", "environment"]
    target = Target.model_json_schema(schema_generator=_Generator)
    dialect = {"$schema": _Generator.schema_dialect}
    documents = {
        "report.schema.json": dialect | report | {"title": "serving-harness report, format 1"},
        "target.schema.json": dialect | target | {"title": "serving-harness target file"},
    }
    return {name: json.dumps(schema, indent=1) + "\n" for name, schema in documents.items()}


if __name__ == "__main__":
    for name, text in schemas().items():
        Path(sys.argv[1], name).write_text(text, "utf-8")
