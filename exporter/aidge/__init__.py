"""Aidge, run in a process of its own: the client, and the child that it talks to."""
