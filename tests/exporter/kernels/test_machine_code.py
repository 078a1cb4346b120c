"""Reads the inner loops of the machine code. No Pi is at hand, and a time is too noisy to test."""

import platform
import re
import subprocess
from typing import NamedTuple

import pytest

from doctor.exporter import build
from tests.exporter.kernels import byte_forms
from tests.exporter.kernels.forms import model_of
from tests.tools import needs_clang, needs_cross_tools


class Dialect(NamedTuple):
    objdump: str
    jump: str
    multiply_add: str


ARM = Dialect("aarch64-linux-gnu-objdump", r"b\.\w+|b|cbn?z", r"fmla\s+v\d+\.4s")
ARM_SPILL = re.compile(r"(ld|st)\w*\s+(q\d+|\{v).*\[sp\b")
ARM_UNFUSED = re.compile(r"fmul|fadd|fmadd")
AVX2 = Dialect("objdump", r"j\w+", r"vfmadd\d+ps.*%ymm")
AVX2_SPILL = re.compile(r"vmov[au]ps\s+%ymm\d+,.*\(%r[sb]p\)")


def layers(f):
    f.Relu(f.Conv(f.x(1, 64, 10, 10), f.w(64, 64, 1, 1), f.w(64)))
    f.Clip(f.Conv(f.x(1, 160, 7, 7), f.w(960, 160, 1, 1), f.w(960)), 0.0, 6.0)
    f.HardSwish(f.Conv(f.x(1, 40, 5, 6), f.w(96, 40, 1, 1), f.w(96)))
    f.Gelu(f.MatMul(f.x(20, 640), f.w(640, 32)))
    f.Conv(f.x(1, 32, 20, 20), f.w(32, 32, 3, 3), pads=[1] * 4, strides=[2, 2])
    f.Conv(f.x(1, 32, 20, 20), f.w(32, 32, 3, 3), pads=[1] * 4)
    f.Conv(f.x(1, 32, 8, 32), f.w(32, 1, 3, 3), group=32, pads=[1] * 4)


def inner_loops(binary, dialect):
    """For each function, the instructions of its loops that multiply and hold no other loop."""
    command = [dialect.objdump, "-dC", "--no-show-raw-insn", binary]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for name, body in re.findall(r"^\w+ <(.*)>:\n((?:.+\n)+)", listing, re.M):
        if "x29, sp" in body:  # the frame pointer reaches the stack too
            body = body.replace("[x29", "[sp")
        code = {int(at, 16): text for at, text in re.findall(r"^ *(\w+):\t(.*)", body, re.M)}
        jumps = (
            (at, re.match(rf"(?:{dialect.jump})\s.*?(\w+) <", text)) for at, text in code.items()
        )
        loops = [(int(to[1], 16), at) for at, to in jumps if to and int(to[1], 16) <= at]
        for start, end in loops:
            lines = [text for at, text in code.items() if start <= at <= end]
            holds_another = any(start <= first and last < end for first, last in loops)
            if not holds_another and any(re.match(dialect.multiply_add, line) for line in lines):
                yield name, lines


@needs_cross_tools
@pytest.mark.parametrize(
    ("board", "compiler"),
    [
        ("rpi4b", ""),
        ("rpi5", ""),
        pytest.param("rpi5", "clang++ --target=aarch64-linux-gnu", marks=needs_clang),
    ],
)
def test_hot_loops_are_vector_multiply_adds_that_spill_nothing(bench, monkeypatch, board, compiler):
    monkeypatch.setenv("CXX", compiler)
    export = bench.export_tuned(model_of(layers))
    build(export.folder, board)
    loops = list(inner_loops(export.folder / "build/model.o", ARM))
    products = [lines for name, lines in loops if "::Strip<" in name]
    depthwise = [lines for name, lines in loops if "::Weighted<" in name]
    assert len(products) >= 4 and depthwise
    for lines in products + depthwise:
        multiply_adds = sum(bool(re.match(ARM.multiply_add, line)) for line in lines)
        assert not any(ARM_SPILL.match(line) or ARM_UNFUSED.match(line) for line in lines), lines
        assert multiply_adds / len(lines) >= 0.5, lines


def byte_layers(f):
    f.conv(byte_forms.INT8, byte_forms.INT8, (1, 64, 10, 10), (64, 64, 1, 1))
    f.conv(byte_forms.UINT8, byte_forms.UINT8, (1, 32, 20, 20), (32, 32, 3, 3), pads=[1] * 4)


@needs_cross_tools
@pytest.mark.parametrize(("board", "product"), [("rpi4b", "smull|sadalp"), ("rpi5", "sdot")])
def test_products_of_bytes_use_the_boards_instructions_and_spill_nothing(bench, board, product):
    export = bench.export_tuned(byte_forms.model_of(byte_layers))
    build(export.folder, board)
    loops = inner_loops(export.folder / "build/model.o", ARM._replace(multiply_add=product))
    products = [lines for name, lines in loops if "byte_tile<" in name]
    assert len(products) >= 2
    for lines in products:
        assert not any(map(ARM_SPILL.match, lines)), lines
        assert sum(bool(re.match(product, line)) for line in lines) / len(lines) >= 0.5, lines


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86-64")
def test_the_sums_of_a_product_stay_in_the_sixteen_registers_of_avx2(bench, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-march=znver3")
    export = bench.export_tuned(model_of(layers))
    build(export.folder, "host")
    loops = inner_loops(export.folder / "build/model.o", AVX2)
    products = [lines for name, lines in loops if "::Strip<" in name]
    assert len(products) >= 4
    assert not [lines for lines in products if any(map(AVX2_SPILL.match, lines))]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86-64")
def test_avx512_builds_without_a_warning_on_a_machine_that_lacks_it(bench, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-march=icelake-server -Werror")
    export = bench.export_tuned(byte_forms.model_of(byte_layers))
    build(export.folder, "host")
    dots = AVX2._replace(multiply_add=r"vpdpbusd.*%zmm")
    assert list(inner_loops(export.folder / "build/model.o", dots))
