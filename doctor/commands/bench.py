"""Times a result's program, layer by layer: here beside ONNX Runtime, or on a real board."""

import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from doctor.commands.stored_program import (
    machine_for,
    program_of,
    project_of,
    sample_for_timing,
    timed,
)
from doctor.commands.stored_request import stored_request
from doctor.errors import DoctorError, as_doctor_errors
from doctor.exporter import MissingTool, built_aside, read_manifest, time_layers
from doctor.exporter.toolchain.counting import CannotCount, count_layers, estimated_ms
from doctor.exporter.toolchain.tools import is_cross
from doctor.layout import FIXED_MODEL
from doctor.progress import log
from doctor.reports.benchmark import Benchmark, LayerShare
from doctor.reports.report import LayerCost, Report, Timing
from doctor.results.folder import locked
from doctor.results.reports import amend_report, read_report
from doctor.steps import as_requested
from doctor.verification.reference.runtime import AS_USUAL, RuntimeRefused, Session


def benchmark(folder: Path, repeat: int | None = None, host: str | None = None) -> Benchmark:
    """Also records the times in the report."""
    project = project_of(folder, read_report(folder))
    with as_doctor_errors(about=folder), locked(folder):
        report = read_report(folder)
        timing = _measure(folder, project, report, repeat, host)
        others = (each for each in report.timings if each.machine.host != timing.machine.host)
        amend_report(folder, timings=(*others, timing))
        counts = _count(project, report) if host is None else []
    layers = _shares(report.resources.layers if report.resources else (), timing.layers_ms, counts)
    instructions = sum(counts) or None
    return Benchmark(
        model=report.model,
        board=report.board,
        machine=timing.machine,
        kernels=report.kernels,
        threads=report.threads,
        runs=timing.runs,
        median_ms=timing.median_ms,
        min_ms=timing.min_ms,
        p95_ms=timing.p95_ms,
        onnxruntime_median_ms=timing.onnxruntime_median_ms,
        share_added_by_doctor=sum(layer.share for layer in layers if layer.added_by == "doctor"),
        share_added_by_aidge=sum(layer.share for layer in layers if layer.added_by == "aidge"),
        layers=layers,
        instructions=instructions,
        estimated_ms=estimated_ms(instructions, read_manifest(project).built_for),
    )


def _count(project: Path, report: Report) -> list[int]:
    """Each layer's instructions on the board. Threads that wait have no one count."""
    board = read_manifest(project).built_for
    if not is_cross(board) or report.threads > 1:
        return []
    log.info(f"counting each layer's instructions for {board.name}")
    try:
        return count_layers(project, board)
    except (CannotCount, MissingTool) as error:
        log.warning(f"no instructions are counted, as {error}")
        return []


def _measure(
    folder: Path, project: Path, report: Report, repeat: int | None, host: str | None
) -> Timing:
    built_for = read_manifest(project).built_for
    with machine_for(host, built_for) as (machine, board):
        log.info("compiling")
        # Here it is built aside, so that the verified binary, which may be a board's, stays.
        build = nullcontext(program_of(folder, board)) if board else built_aside(project)
        with build as program:
            timing, feeds = timed(program, machine, repeat), sample_for_timing(program)
        log.info("timing each layer")
        layers = time_layers(program, project, list(feeds.values()), timing.runs)
    timing = replace(timing, layers_ms=tuple(layer.mean_ms for layer in layers))
    if board:
        return timing
    log.info("timing ONNX Runtime")
    times = (
        _time_onnxruntime(model, base, feeds, timing.runs, report.threads)
        for model, base in _models_to_race(folder, report)
    )
    return replace(timing, onnxruntime_median_ms=min(filter(None, times), default=None))


def _models_to_race(
    folder: Path, report: Report
) -> Iterator[tuple[Path | onnx.ModelProto, Path | None]]:
    """fixed.onnx alone would flatter the program, as its rewrites can slow ONNX Runtime down."""
    yield folder / FIXED_MODEL, None
    with suppress(DoctorError):  # the original may be gone
        stored = stored_request(folder, report, None, {})
        if not stored.model_changed:
            source, _ = as_requested(stored.source, stored.request, folder)
            yield source.binary_file() or source.proto, source.folder


def _shares(
    costs: Sequence[LayerCost], times: Sequence[float], counts: Sequence[int | None]
) -> tuple[LayerShare, ...]:
    total = sum(times) or 1
    shares = (
        LayerShare(
            kind=cost.kind,
            nodes=cost.nodes,
            added_by=cost.added_by,
            mean_ms=mean_ms,
            share=mean_ms / total,
            multiply_adds=cost.multiply_adds,
            multiply_adds_per_second=1000 * cost.multiply_adds / mean_ms if mean_ms else 0,
            instructions=instructions,
        )
        for cost, mean_ms, instructions in zip(
            costs, times, counts or [None] * len(costs), strict=True
        )
    )
    return tuple(sorted(shares, key=lambda share: -share.mean_ms))


def _time_onnxruntime(
    model: Path | onnx.ModelProto,
    base: Path | None,
    feeds: Mapping[str, np.ndarray],
    repeat: int,
    threads: int,
) -> float | None:
    times = []
    try:
        session = Session(model, base, optimised=AS_USUAL, threads=threads)
        for _ in range(1 + repeat):
            started = time.perf_counter()
            session.run(feeds)
            times.append(1000 * (time.perf_counter() - started))
    except RuntimeRefused:
        return None
    return statistics.median(times[1:])  # the first run allocates
