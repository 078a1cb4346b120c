"""The JSON Schema of report.json. `python -m doctor.reports.schema` prints it."""

import json
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from doctor.reports.formats.json_format import FORMAT_VERSION
from doctor.reports.report import Report


def report_schema() -> dict[str, Any]:
    # pydantic takes a configuration only for a type that wraps the dataclass.
    adapter = TypeAdapter(list[Report], config=ConfigDict(use_attribute_docstrings=True))
    definitions = adapter.json_schema()["$defs"]
    root = definitions.pop("Report")
    root["properties"] = {"format_version": {"const": FORMAT_VERSION}, **root["properties"]}
    root["required"] = ["format_version", *root["required"], "findings", "fixes"]
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **root, "title": "doctor's report.json", "$defs": definitions}


if __name__ == "__main__":
    print(json.dumps(report_schema(), indent=1))
