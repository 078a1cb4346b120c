"""Marks for the tests that need a program which not every machine has."""

import shutil

import pytest

needs_cross_tools = pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")),
    reason="needs g++-aarch64-linux-gnu and qemu-user",
)
needs_clang = pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang")
