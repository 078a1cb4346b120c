"""Times a result's program, layer by layer: here beside ONNX Runtime, or on a real board."""

import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx_ir as ir

from doctor.commands.stored_program import machine_for, project_of, sample_for_timing, timed
from doctor.errors import as_doctor_errors
from doctor.exporter import Layer, as_built, built_aside, read_manifest, time_layers
from doctor.onnx_files.loading import load_model
from doctor.pipeline.figures import multiply_accumulates_by_node
from doctor.pipeline.layer_costs import plain_costs, tuned_costs
from doctor.progress import log
from doctor.reports.benchmark import Benchmark, LayerShare
from doctor.reports.report import LayerCost, Report, Timing
from doctor.request.values import Kernels
from doctor.results.folder import locked
from doctor.results.layout import FIXED_MODEL
from doctor.results.reports import amend_report, read_report
from doctor.verification.runtime import RuntimeRefused, Session


def benchmark(folder: Path, repeat: int | None = None, host: str | None = None) -> Benchmark:
    """Also records the times in the report."""
    project = project_of(folder, read_report(folder))
    with as_doctor_errors(about=folder), locked(folder):
        report = read_report(folder)
        timing = _measure(folder, report, repeat, host)
        others = (each for each in report.timings if each.machine.host != timing.machine.host)
        amend_report(folder, timings=(*others, timing))
        costs = _costs(read_manifest(project).layers, report, folder)
    layers = _shares(costs, timing.layers_ms)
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
    )


def _measure(folder: Path, report: Report, repeat: int | None, host: str | None) -> Timing:
    project = project_of(folder, report)
    built_for = read_manifest(project).built_for
    with machine_for(host, built_for) as (machine, board):
        log.info("compiling")
        # Here it is built aside, so that the verified binary, which may be a board's, stays.
        build = nullcontext(as_built(project, built_for, board)) if board else built_aside(project)
        with build as program:
            timing, feeds = timed(program, machine, repeat), sample_for_timing(program)
        log.info("timing each layer")
        layers = time_layers(program, project, list(feeds.values()), timing.runs)
    timing = replace(timing, layers_ms=tuple(layer.mean_ms for layer in layers))
    if board:
        return timing
    reference = _time_onnxruntime(folder / FIXED_MODEL, feeds, timing.runs, report.threads)
    return replace(timing, onnxruntime_median_ms=reference)


def _costs(layers: Sequence[Layer], report: Report, folder: Path) -> tuple[LayerCost, ...]:
    """Not from the report, as the first reports have none."""
    if report.kernels == Kernels.TUNED:
        return tuned_costs(layers)
    graph = ir.from_proto(load_model(folder / FIXED_MODEL)[0]).graph
    return plain_costs(layers, report.origins, multiply_accumulates_by_node(graph))


def _shares(costs: Sequence[LayerCost], times: Sequence[float]) -> tuple[LayerShare, ...]:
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
        )
        for cost, mean_ms in zip(costs, times, strict=True)
    )
    return tuple(sorted(shares, key=lambda share: -share.mean_ms))


def _time_onnxruntime(
    model: Path, feeds: Mapping[str, np.ndarray], repeat: int, threads: int
) -> float | None:
    log.info("timing ONNX Runtime")
    times = []
    try:
        session = Session(model, for_timing=True, threads=threads)
        for _ in range(1 + repeat):
            started = time.perf_counter()
            session.run(feeds)
            times.append(1000 * (time.perf_counter() - started))
    except RuntimeRefused:
        return None
    return statistics.median(times[1:])  # the first run allocates
