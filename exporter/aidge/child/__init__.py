"""Runs in Aidge's interpreter, so it imports nothing of doctor outside this folder."""
