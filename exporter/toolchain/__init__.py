"""Compilers and emulators: from a project to a program that has run."""
