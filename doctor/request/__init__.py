"""What the user asked for: on the command line, from Python or in `[tool.doctor]`."""
