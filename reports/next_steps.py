"""What a report's reader can do now, and the times that earlier steps have measured."""

from dataclasses import dataclass

from doctor.reports.report import Report, Timing


@dataclass(frozen=True)
class NextStep:
    purpose: str
    command: str
    """DIR stands for the result folder."""


def next_steps(report: Report) -> list[NextStep]:
    """Only for a program that may be used."""
    if report.verdict != "verified":
        return []
    steps = []
    checks = [report.verification, *(each.verification for each in report.rechecks)]
    if all(check.inputs == "generated" for check in checks if check):
        samples = _kind_of_samples(report)
        steps.append(NextStep("Check it on real data", f"doctor verify DIR --inputs {samples}"))
    if report.resources and report.resources.stack_bytes is not None:  # a microcontroller
        return [*steps, NextStep("Add its two files to your firmware", "cp DIR/cpp/firmware/* .")]
    on_board = "" if report.board == "host" else " --on USER@HOST"
    if on_board and not any(each.machine.host for each in report.rechecks):
        steps.append(NextStep("Check and time it on the board", f"doctor verify DIR{on_board}"))
    if not any(each.machine.host or not on_board for each in report.timings):
        steps.append(NextStep("Time each layer", f"doctor bench DIR{on_board}"))
    return steps


def remedies(report: Report) -> list[str]:
    """What to do about a result that may not be used as it is."""
    advice = dict.fromkeys(f.advice[:1].upper() + f.advice[1:] for f in report.blockers if f.advice)
    if report.resources and report.resources.budgets_exceeded:
        advice["Choose a board or a budget with more room, or a smaller model"] = None
    if report.quantization and (loss := report.quantization.loss) and not loss.passed:
        advice["Give more samples, quantize only the weights, or set a wider --max-loss"] = None
    if "repro/" in report.files:
        advice["Read repro/bug-report.md, and send it to whom it names"] = None
    if report.verdict == "unverified" and report.until != "verify":
        advice["Run doctor fix without --until, to build the program and check it"] = None
    elif report.verdict == "unverified":
        advice["Supply what the verdict says is missing, and run doctor fix again"] = None
    return [f"{line}." for line in advice]


def _kind_of_samples(report: Report) -> str:
    """A .npy serves one input, and photographs only those of `--image`. A state may be left out."""
    declarations = report.usage.declarations if report.usage else ()
    inputs = min((each.count("const ") for each in declarations if "const " in each), default=1)
    if inputs <= len(report.options.get("image", ())):
        return "PHOTOGRAPHS"
    return "SAMPLES.npy" if inputs == 1 else "SAMPLES.npz"


def measured_times(report: Report) -> list[Timing]:
    """One for each machine."""
    timings = [*(each.timing for each in report.rechecks if each.timing), *report.timings]
    return list({timing.machine.host: timing for timing in timings}.values())
