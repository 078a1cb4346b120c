"""`doctor rules`: the catalogue."""

from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def rules(
    output_format: Annotated[Format, typer.Option("--format", help="Output format.")] = Format.TEXT,
) -> None:
    """List the problems that doctor knows. `doctor explain RULE` tells more of one."""
    from doctor.reports import rule_docs
    from doctor.rules.manual import describe
    from doctor.rules.registry import all_rules

    render = {
        Format.TEXT: rule_docs.rules_to_text,
        Format.JSON: rule_docs.rules_to_json,
        Format.MARKDOWN: rule_docs.rules_to_markdown,
    }[output_format]
    typer.echo(
        render([describe(rule, with_example=output_format is Format.JSON) for rule in all_rules()])
    )
