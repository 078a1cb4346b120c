"""Compilers, boards and what happens without them."""

import platform
import shutil

import pytest

from doctor.exporter import Aidge, BuildFailed, MissingTool, RunFailed, build, store_reference
from doctor.exporter.boards import built_in_boards
from tests.tools import needs_cross_tools, needs_tools_for, on_board, thinned

AARCH64, ARM = 183, 40  # ELF's numbers for them
BOARDS = [
    on_board("rpi-zero2w", "cortex-a53", AARCH64),
    on_board("rpi3", "cortex-a53", AARCH64),
    on_board("rpi4b", "cortex-a72", AARCH64),
    on_board("rpi5", "cortex-a76", AARCH64),
    on_board("rpi-armhf", "cortex-a7", ARM),
    *(on_board(core, core, ARM) for core in ("cortex-m4", "cortex-m7", "cortex-m33", "cortex-m55")),
]


def test_every_board_is_tested():
    assert {board.id for board in BOARDS} == built_in_boards().keys()


@pytest.mark.parametrize(("board", "cpu", "machine"), BOARDS)
def test_a_board_gets_its_own_program_that_runs_under_emulation(bench, shell, board, cpu, machine):
    model = bench.convnet()
    export, program = bench.check(model, board=board)
    verified = program.path.read_bytes()
    assert verified[18] == machine
    assert program.emulated
    assert f"-mcpu={cpu} " in (export.folder / "build/settings").read_text()

    samples = bench.samples(export)
    store_reference(export.folder, samples, bench.expected(model, samples), 1e-3)
    rebuild = "make clean && " if board in ("rpi5", "cortex-m4") else ""
    assert "samples 2" in shell(f"{rebuild}make check", export.folder).stdout
    assert program.path.read_bytes() == verified


def test_on_the_board_itself_the_native_compiler_is_used(bench, shell):
    folder = bench.export(bench.convnet(), board="rpi5").folder
    commands = shell("make -n check MACHINE=aarch64", folder).stdout
    assert "\ng++ " in commands and "-mcpu=cortex-a76" in commands
    assert "qemu" not in commands and "aarch64-linux-gnu" not in commands


def test_cxx_is_honoured(bench, monkeypatch):
    monkeypatch.setenv("CXX", "g++ -DCHOSEN_BY_THE_USER")
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")  # and a build needs no cache
    export, _ = bench.check(bench.convnet())
    assert "-DCHOSEN_BY_THE_USER" in (export.folder / "build/settings").read_text()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="a board needs no cross tools here")
@pytest.mark.parametrize(
    ("board", "present", "package"),
    [
        ("host", ["make"], "g++"),
        ("host", ["g++"], "make"),
        ("rpi5", ["make", "g++"], "g++-aarch64-linux-gnu"),
        ("rpi-armhf", ["make"], "g++-arm-linux-gnueabihf"),
        on_board("cortex-m7", ["make", "arm-none-eabi-g++"], "qemu-system-arm"),
        pytest.param(
            "rpi5", ["make", "aarch64-linux-gnu-g++"], "qemu-user", marks=needs_cross_tools
        ),
    ],
)
def test_a_missing_tool_comes_with_its_install_command(
    bench, monkeypatch, tmp_path, board, present, package
):
    folder = bench.export(bench.convnet()).folder
    for tool in present:
        (tmp_path / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingTool) as missing:
        build(folder, board)
    assert missing.value.install == f"sudo apt install {package}"


@needs_tools_for("cortex-m4")
def test_a_microcontroller_reports_a_fault_and_a_bad_file(bench, shell):
    folder = bench.export(bench.convnet(), board="cortex-m4").folder
    source = folder / "firmware/model.cpp"
    source.write_text(
        source.read_text().replace("Ports ports = {};", "Ports ports; __builtin_trap();")
    )
    with pytest.raises(RunFailed, match="stopped at a fault"):
        build(folder, "cortex-m4").stack_bytes()
    (folder / "check").mkdir()
    (folder / "check/arguments").write_text("--input Makefile --output y.bin")
    assert "but image needs 360 bytes a sample" in shell("make check", folder, status=2).stderr


def test_a_failed_build_gives_the_first_error(bench):
    folder = bench.export(bench.convnet()).folder
    (folder / "src/model.cpp").write_text("#error first\n#error second\n")
    with pytest.raises(BuildFailed, match="#error first") as failure:
        build(folder)
    assert "second" in failure.value.log


def test_changed_weights_are_rebuilt(bench):
    export, _ = bench.check(bench.convnet())
    weights = export.folder / "src/model_weights.bin"
    weights.write_bytes(bytes(weights.stat().st_size))
    assert not build(export.folder).run(bench.samples(export))[0][0].any()


@pytest.mark.parametrize("damage", thinned([b"junk" * 99, b""], 2), ids=["junk", "empty"])
def test_a_damaged_cache_is_rebuilt(bench, monkeypatch, tmp_path, damage):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for _ in range(2):
        with Aidge() as aidge:
            bench.aidge = aidge
            bench.check(bench.convnet())
        cached = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
        assert any(path.suffix == ".o" and path.read_bytes() != damage for path in cached)
        for path in cached:
            path.write_bytes(damage)
