"""Times a result folder's program on this machine, beside ONNX Runtime on as many threads."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from doctor.errors import DoctorError, as_doctor_errors
from doctor.exporter import Layer, LayerTime, Program, built_aside, time_layers
from doctor.onnx_files.loading import load_model
from doctor.pipeline.figures import multiply_accumulates_by_node
from doctor.pipeline.trial import CPP_FOLDER, FIXED_MODEL
from doctor.progress import log
from doctor.reports.benchmark import Benchmark, LayerShare
from doctor.reports.report import Report
from doctor.request.values import Kernels
from doctor.results.reports import read_report
from doctor.verification.runtime import RuntimeRefused, Session
from doctor.verification.samples import generate
from doctor.verification.tensors import Port, is_float

_SECONDS_TO_AIM_FOR = 2
_FEWEST_RUNS, _MOST_RUNS = 3, 1000
_Work = tuple[tuple[str, ...], str, int]
"""A layer's nodes in the user's names, who added it if anyone, and its multiply-adds."""


def benchmark(folder: Path, repeat: int | None = None) -> Benchmark:
    report = read_report(folder)
    if not (folder / CPP_FOLDER).is_dir():
        raise DoctorError(f"{folder} has no cpp/ to time: the verdict was {report.verdict}")
    with as_doctor_errors(about=folder):
        log.info("compiling")
        # Built aside, so that the verified binary, which may be a board's, stays as it is.
        with built_aside(folder / CPP_FOLDER) as program:
            feeds = _sample(program)
            sample = list(feeds.values())
            log.info("timing the program")
            repeat = repeat or _enough_runs(program.time(sample, 1).median_ms)
            latency = program.time(sample, repeat)
        log.info("timing each layer")
        layers = _shares(time_layers(program, folder / CPP_FOLDER, sample, repeat), report, folder)
    return Benchmark(
        model=report.model,
        board=report.board,
        kernels=report.kernels,
        threads=report.threads,
        runs=latency.runs,
        median_ms=latency.median_ms,
        min_ms=latency.min_ms,
        p95_ms=latency.p95_ms,
        onnxruntime_median_ms=_time_onnxruntime(
            folder / FIXED_MODEL, feeds, repeat, report.threads
        ),
        share_added_by_doctor=sum(layer.share for layer in layers if layer.added_by == "doctor"),
        share_added_by_aidge=sum(layer.share for layer in layers if layer.added_by == "aidge"),
        layers=layers,
    )


def _sample(program: Program) -> dict[str, np.ndarray]:
    """Integer inputs are zero, the one value that is a valid index into anything."""
    ports = [Port(spec.name, spec.shape, np.dtype(spec.dtype)) for spec in program.inputs]
    pairs = zip(ports, next(generate(ports)).inputs, strict=True)
    return {port.name: x if is_float(port.dtype) else np.zeros_like(x) for port, x in pairs}


def _enough_runs(milliseconds: float) -> int:
    runs = 1000 * _SECONDS_TO_AIM_FOR / max(milliseconds, 1e-3)
    return int(np.clip(runs, _FEWEST_RUNS, _MOST_RUNS))


def _shares(times: Sequence[LayerTime], report: Report, folder: Path) -> tuple[LayerShare, ...]:
    describe = _tuned_work if report.kernels == Kernels.TUNED else _plain_work(report, folder)
    total = sum(timed.mean_ms for timed in times) or 1
    shares = []
    for timed in sorted(times, key=lambda timed: -timed.mean_ms):
        names, added_by, multiply_adds = describe(timed.layer)
        rate = 1000 * multiply_adds / timed.mean_ms if timed.mean_ms else 0
        time_taken = timed.mean_ms, timed.mean_ms / total
        shares.append(
            LayerShare(timed.layer.kind, names, added_by, *time_taken, multiply_adds, rate)
        )
    return tuple(shares)


def _tuned_work(layer: Layer) -> _Work:
    """A copy into another order is doctor's overhead, even if it serves one of the user's nodes."""
    is_added = not layer.nodes or layer.kind in ("Copy", "Transpose")
    return layer.nodes, "doctor" if is_added else "", layer.multiply_adds


def _plain_work(report: Report, folder: Path) -> Callable[[Layer], _Work]:
    known = {origin.name: origin for origin in report.origins}
    counts = multiply_accumulates_by_node(ir.from_proto(load_model(folder / FIXED_MODEL)[0]).graph)

    def describe(layer: Layer) -> _Work:
        nodes = [known[name] for name in layer.nodes if name in known]
        added_by = "aidge" if not nodes else "doctor" if all(n.added for n in nodes) else ""
        names = tuple(dict.fromkeys(name for node in nodes for name in node.nodes))
        return names, added_by, sum(counts.get(name, 0) for name in layer.nodes)

    return describe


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
