"""Puts the pieces together: from a log's text to its Explanation."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from doctor.exporter.aidge.targets import DEFAULT_TARGET, load_target, target_for_version
from doctor.logs.causes.attribution import Attribution
from doctor.logs.causes.clues import Clue, missing_operators, stops, with_listed_names
from doctor.logs.causes.lost_sizes import shape_chain
from doctor.logs.causes.noise import set_aside
from doctor.logs.causes.overview import FIRST_STAGE, Overview, read_overview, stage_reached
from doctor.logs.causes.quantizer import WAY_ROUND, quantizers_failure
from doctor.logs.causes.root_causes import trace_back
from doctor.logs.causes.user_model import UserModel
from doctor.logs.causes.waiting import waiting_findings
from doctor.logs.causes.whereabouts import operator_at
from doctor.logs.text import sampling
from doctor.logs.text.messages import Kind, Message, read_messages
from doctor.reports.explanation import Explanation, LogFinding, Quote
from doctor.reports.wording import one_line
from doctor.rules.engine.rule import Rule
from doctor.rules.records import Consequence
from doctor.rules.target import Target

SERVICE_TARGET = "aidge-0.9-field"
_EXCERPT = 6
_MOST_TRACED = 12  # each takes a pass over the log
_FOLDERS = re.compile(r"(?<![\w:/])/(?:[\w.-]+/){2,}(?=[\w.-]+/[\w.-]+)")


def diagnose(
    text: str, name: str, model_path: Path | None, outside: tuple[Rule, ...]
) -> Explanation:
    messages = read_messages(text)
    overview = read_overview(messages)
    target_name, target = _choose_target(overview)
    known = Attribution(target, outside)
    model = UserModel(model_path, target, outside) if model_path else None

    def complete(clue: Clue) -> Clue:
        clue = with_listed_names(clue, overview)
        is_shape = clue.missing_kernel and clue.op == "Shape"
        return shape_chain(clue, messages) if is_shape else clue

    missing = missing_operators(messages)
    endings = list(stops(messages))
    for place, stop in enumerate(endings[:_MOST_TRACED]):
        endings[place] = complete(trace_back(stop, messages, missing, overview))
    missing = [complete(operator) for operator in missing]
    fatal = quantizers_failure(messages, endings) or _choose_fatal(endings, known)
    if not endings and not fatal:
        fatal = next((operator for operator in missing if operator.at_import), None)

    notes = _notes(text, overview)
    named = [*overview.nodes, *(fatal.nodes if fatal else ())]
    if model and model.is_stranger_to(named):
        notes.append(f"The log names nodes that {model_path} lacks: it is not the same model.")
        model = model_path = None

    findings = waiting_findings(fatal, missing, messages, overview, known)
    if fatal:
        rules = known.rules_for(fatal)
        if model and not fatal.outside_advice:
            rules, fatal = model.narrow(rules, fatal), replace(fatal, is_vague=False)
        findings.insert(0, known.to_finding(fatal, rules, fatal=True))
    if model:
        findings = _tie_to_model(findings, model, notes)

    cited = {line for finding in findings for line in finding.lines}
    cited.update(line for ending in endings for line in ending.lines)
    stage = _stage(fatal, messages)
    sentence = _sentence(findings[0]) if fatal else _admission(endings, messages, stage)
    subject = str(model_path) if model_path else overview.model
    return Explanation(
        log=name,
        recognised=fatal is not None,
        sentence=one_line(sentence, 600),
        model=subject,
        board=overview.board,
        aidge_version=overview.version,
        stage=stage,
        target=target_name,
        findings=tuple(findings),
        excerpt=_excerpt(fatal, endings, messages),
        noise=set_aside(messages, cited, failed=bool(fatal or endings)),
        notes=tuple(notes),
        next_command=_next_command(fatal, findings, name, subject, target_name, model is not None),
        operator=_operator(fatal, endings, messages),
        blame=fatal.blame if fatal else None,
    )


def _choose_target(overview: Overview) -> tuple[str | None, Target]:
    default = load_target(DEFAULT_TARGET)
    if overview.version is None:
        return None, default
    if overview.hosted_service and overview.version.startswith("0.9"):
        return SERVICE_TARGET, load_target(SERVICE_TARGET)
    nearest = target_for_version(overview.version)
    return (None if nearest.name == default.name else nearest.name), nearest


def _choose_fatal(endings: Sequence[Clue], known: Attribution) -> Clue | None:
    """The first that is understood. An abort only counts alone: it is how other errors end."""
    if any("SIGABRT" not in ending.text for ending in endings):
        endings = [ending for ending in endings if "SIGABRT" not in ending.text]
    fatal = next((e for e in endings if e.words or known.rules_for(e)), None)
    if fatal is None:
        return None
    # Python raises what Aidge has just logged as FATAL.
    said = fatal.quoted[-1].text[:40]
    echoes = [last.line for last in (e.quoted[-1] for e in endings) if said in last.text]
    return replace(fatal, also_lines=(*fatal.also_lines, *echoes))


def _tie_to_model(
    findings: Sequence[LogFinding], model: UserModel, notes: list[str]
) -> list[LogFinding]:
    """Doubts that the model dispels are dropped, and what only the model shows is added."""
    kept = [f for f in findings if f.consequence is Consequence.FAILS or model.confirms(f.rule)]
    if kept and kept[0].fatal and kept[0].rule and not model.confirms(kept[0].rule):
        notes.append(f"Lint does not find {kept[0].rule} in this model; that rests on the log.")
    tied = [model.locate(finding) for finding in kept]
    return tied + model.unlogged({finding.rule for finding in tied})


def _notes(text: str, overview: Overview) -> list[str]:
    notes = []
    if overview.added_transposes:
        count = overview.added_transposes
        notes.append(f"Aidge added {count} Transposes to change layouts; they cost time only.")
    if len(text) > sampling.READ_WHOLE:
        notes.append("The log is long: only its ends and the lines round its errors were read.")
    return notes


def _stage(fatal: Clue | None, messages: Sequence[Message]) -> str | None:
    if fatal is None:
        return stage_reached(messages)
    if fatal.is_of_the_quantizer:
        return "quantization"
    last = fatal.quoted[-1]
    if last.kind is Kind.COMPILER:
        return "compile"
    if fatal.at_import:
        return "import"
    # A traceback's frames lie between Aidge's FATAL line and the exception that repeats it.
    rest = [m for m in messages if m.line > last.line and m.kind is Kind.FRAME][:20]
    stage = stage_reached([m for m in messages if m.line <= last.line] + rest)
    return stage or (FIRST_STAGE if fatal.blame == "script" else None)


def _operator(
    fatal: Clue | None, endings: Sequence[Clue], messages: Sequence[Message]
) -> str | None:
    last = fatal or next(iter(endings), None)
    if last is None or last.blame == "machine":
        return None
    return last.op or operator_at(last.quoted[-1], messages)


def _sentence(fatal: LogFinding) -> str:
    if fatal.rule:
        return f"{fatal.detail or _capitalised(fatal.summary)} [{fatal.rule}]"
    if fatal.detail:
        return f"{fatal.detail} {_capitalised(fatal.summary)}"
    return _capitalised(fatal.summary)


def _capitalised(summary: str) -> str:
    return f"{summary[:1].upper()}{summary[1:].rstrip('.')}."


def _admission(endings: Sequence[Clue], messages: Sequence[Message], stage: str | None) -> str:
    if endings:
        return f"The log ends in an error that doctor does not know: {endings[0].quoted[-1].text}"
    if any(message.kind is Kind.AFTERMATH for message in messages):
        return (
            "The log holds only errors of later build steps, which follow from an earlier "
            "failure. Give the whole log, with stderr."
        )
    if stage:
        return (
            "The log holds no fatal error. If the export did fail, Aidge was killed by a signal "
            "(which only the shell reports), or stderr was not saved. Lint knows some models that "
            "crash it."
        )
    return "The log holds nothing that doctor knows from Aidge or a compiler."


def _excerpt(
    fatal: Clue | None, endings: Sequence[Clue], messages: Sequence[Message]
) -> tuple[Quote, ...]:
    if fatal:
        chosen = list(fatal.quoted)
    else:
        end = endings[0].quoted[-1].line if endings else float("inf")
        before = [m for m in messages if m.line <= end and m.kind is not Kind.PROGRESS]
        telling = [m for m in before if _sounds_wrong(m) or (endings and m.kind is Kind.FRAME)]
        chosen = (telling or before)[-_EXCERPT:]
    return tuple(Quote(m.line, one_line(_FOLDERS.sub(".../", m.text))) for m in chosen)


def _sounds_wrong(message: Message) -> bool:
    if message.kind is Kind.OTHER:
        return any(word in message.text.lower() for word in ("error", "fail", "fatal"))
    return message.ends_the_run or message.kind in (Kind.ERROR, Kind.AFTERMATH)


def _next_command(
    fatal: Clue | None,
    findings: Sequence[LogFinding],
    log: str,
    model: str | None,
    target: str | None,
    tied: bool,
) -> str | None:
    """`doctor fix` also gets round a faulty script, as it drives Aidge itself."""
    if fatal and fatal.blame == "machine":
        return None
    path = _argument(model) if model else "MODEL.onnx"
    if fatal and fatal.is_of_the_quantizer:
        return f"doctor fix {path} {WAY_ROUND}"
    if not (fatal and (findings[0].rule or fatal.outside_advice)) and not tied:
        return f"doctor explain {log if log == '-' else _argument(log)} --model {path}"
    return f"doctor fix {path}" + (f" --target {target}" if target else "")


def _argument(path: str) -> str:
    """Safe to paste into a shell, even when the name comes from someone else's log."""
    return shlex.quote(f"./{path}" if path.startswith("-") else path)
