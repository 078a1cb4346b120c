"""`doctor probe`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from doctor.errors import DoctorError
from doctor.request import parsing as options

if TYPE_CHECKING:
    from doctor.commands.probe import Fact

_CHANGES = {
    ("fault", True): "new fault",
    ("fault", False): "fault gone",
    ("kernel", True): "new kernel",
    ("kernel", False): "kernel fails",
}


def probe(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RULE|OPERATOR]...", help="Measure only these. Default: all."),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option("--save", "-o", metavar="FILE", help="Save the result, to use as --target."),
    ] = None,
    target: options.TargetName = None,
    aidge_python: options.AidgePython = None,
    verbose: options.Verbose = False,
    quiet: options.Quiet = False,
) -> None:
    """Run each rule's example through Aidge, and say which of a target's facts still hold."""
    from doctor.cli.events import EventStyle, showing_events
    from doctor.pipeline.warm_aidge import warm_aidge

    if save is not None and (save.is_dir() or not save.parent.is_dir()):
        raise DoctorError(f"--save {save}: that is not a file in a folder that exists")
    python = None if aidge_python is None else str(aidge_python)
    aidge = warm_aidge(python)
    with showing_events(EventStyle(verbose=verbose, quiet=quiet)):
        from doctor.commands import probe as probing
        from doctor.commands.fix_job import user_errors
        from doctor.pipeline.targets import choose_target

        with user_errors():
            expected = choose_target(target, aidge, python)
            if (version := aidge.version) is None:
                raise DoctorError(f"Aidge cannot be used: {aidge.problem}")
            facts = probing.probe(aidge, expected, names or ())
    options.write(_describe(facts, expected.name, version))
    if save is not None:
        save.write_text(probing.measured_target(expected, facts, version).to_json(), "utf-8")
        options.write(f"Saved. Use it with: doctor fix MODEL --target {save}\n")
    raise typer.Exit(int(any(fact.has_changed for fact in facts)))


def _describe(facts: "Sequence[Fact]", target: str, version: str) -> str:
    from doctor.reports.wording import printable

    changed = [fact for fact in facts if fact.has_changed]
    untried = [fact for fact in facts if fact.measured is None]
    rows = [("not measured", fact) for fact in untried]
    rows += [(_CHANGES[fact.kind, bool(fact.measured)], fact) for fact in changed]
    lines = [f"{label:<14}{f.name}" + (f": {f.detail}" if f.detail else "") for label, f in rows]
    held = len(facts) - len(changed) - len(untried)
    lines.append(
        f"Aidge {version} against {target}: {held} facts hold, {len(changed)} changed, "
        f"{len(untried)} not measured"
    )
    return "".join(printable(line) + "\n" for line in lines)
