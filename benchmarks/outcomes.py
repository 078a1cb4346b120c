"""Runs `doctor fix` on one model of a long series, and prints only what needs a look."""

import shutil
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx

import doctor


def outcome_of(
    label: str,
    model: onnx.ModelProto,
    keep: Path | None,
    check_again: Callable[[Path], str] = lambda _: "",
    **options: Any,
) -> str:
    """`check_again` says what is wrong with a result folder that doctor calls verified."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "result"
        try:
            report = doctor.fix(model, folder, **options)
            outcome, why = str(report.verdict), report.reason
            why += "".join(f" [{finding.detail}]" for finding in report.blockers)
            if outcome == "verified" and report.attempts:
                outcome, why = "verified by the repair loop", report.attempts[0].seen
            if outcome == "verified" and report.kernels != "tuned":
                outcome, why = "verified, but tuning was dropped", " ".join(report.notes)
            if report.verdict == "verified" and (fault := check_again(folder)):
                outcome, why = "verified and wrong", fault
        except doctor.DoctorError as error:
            outcome, why = "refused as input", str(error)
        except Exception:
            outcome, why = "traceback", traceback.format_exc()
        if outcome != "verified":
            print(f"{label}: {outcome}: {why}", flush=True)
            if keep:
                folder.mkdir(exist_ok=True)
                onnx.save(model, folder / "original.onnx")
                shutil.copytree(folder, keep / label, dirs_exist_ok=True)
    return outcome


def show_tally(tally: Counter[str]) -> None:
    print(f"{tally.total()} models: " + ", ".join(f"{n} {what}" for what, n in tally.most_common()))
