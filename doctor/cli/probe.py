"""`doctor probe`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from doctor.cli import options
from doctor.cli.events import EventStyle, showing_events
from doctor.errors import DoctorError, as_doctor_errors
from doctor.reports.facts import facts_text
from doctor.request.requests import FixRequest


@options.with_flags(FixRequest, "target", "aidge_python")
def probe(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RULE|OPERATOR]...", help="Measure only these. Default: all."),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option("--save", "-o", metavar="FILE", help="Save the result, to use as --target."),
    ] = None,
    verbose: options.Verbose = False,
    quiet: options.Quiet = False,
    **given: Any,
) -> None:
    """Run each rule's example through Aidge, and say which of a target's facts still hold."""
    if save is not None and (save.is_dir() or not save.parent.is_dir()):
        raise DoctorError(f"--save {save}: that is not a file in a folder that exists")
    from doctor.pipeline.warm_aidge import warm_aidge

    python = given.get("aidge_python")
    aidge = warm_aidge(python)
    with showing_events(EventStyle(verbose=verbose, quiet=quiet)):
        from doctor.commands import probe as probing
        from doctor.pipeline.targets import choose_target

        with as_doctor_errors():
            expected = choose_target(given.get("target"), aidge, python)
            if (version := aidge.version) is None:
                raise DoctorError(f"Aidge cannot be used: {aidge.problem}")
            facts = probing.probe(aidge, expected, names or ())
    options.write(facts_text(facts, expected.name, version))
    if save is not None:
        save.write_text(probing.measured_target(expected, facts, version).to_json(), "utf-8")
        options.write(f"Saved. Use it with: doctor fix MODEL --target {save}\n")
    raise typer.Exit(int(any(fact.has_changed for fact in facts)))
