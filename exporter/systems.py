"""The kinds of board. Each has its own compiler and emulator, which Debian packages."""

from dataclasses import dataclass

LINUX_ARM64, LINUX_ARM32, CORTEX_M = "linux-arm64", "linux-arm32", "cortex-m"


@dataclass(frozen=True)
class System:
    compiler: str
    compiler_packages: str
    emulator: str
    emulator_package: str
    condition: str
    """What holds in the preprocessor of a compiler for it."""


SYSTEMS = {
    LINUX_ARM64: System(
        "aarch64-linux-gnu-g++",
        "g++-aarch64-linux-gnu",
        "qemu-aarch64",
        "qemu-user",
        "__aarch64__ && __linux__",
    ),
    LINUX_ARM32: System(
        "arm-linux-gnueabihf-g++",
        "g++-arm-linux-gnueabihf",
        "qemu-arm",
        "qemu-user",
        "__arm__ && __linux__",
    ),
    CORTEX_M: System(
        "arm-none-eabi-g++",
        "gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-dev",
        "qemu-system-arm",
        "qemu-system-arm",
        "__arm__ && !__linux__",
    ),
}


@dataclass(frozen=True)
class MemoryMap:
    """Where one of qemu's microcontrollers starts, and where it has 16 MiB of RAM."""

    boot: int
    memory: int


MEMORY_MAPS = {
    "mps2-an386": MemoryMap(0, 0x2100_0000),
    "mps2-an500": MemoryMap(0, 0x6000_0000),
    "mps2-an505": MemoryMap(0x1000_0000, 0x8000_0000),
    "mps3-an547": MemoryMap(0, 0x6000_0000),
}
MOST_EMULATED_BYTES = 12 << 20
"""Of RAM and flash together. run_model needs the rest for its samples."""
SEMIHOSTING = "-display none -monitor none -serial none -semihosting-config enable=on,target=native"
"""Lets a program without an operating system use this machine's files."""
NO_RUNTIME_FLAGS = "-fno-exceptions -fno-rtti -fno-threadsafe-statics -D_GLIBCXX_NO_ASSERTIONS"
"""The library then links from C, even where the optimiser has not removed all calls into C++'s."""
BARE_METAL_FLAGS = "-mthumb -fno-exceptions -fno-rtti -fno-threadsafe-statics"
LARGE_PAGES = "-Wl,-z,max-page-size=65536"
"""A Pi 5 has pages of 16 KiB, and cannot start a program that was linked for 4."""
