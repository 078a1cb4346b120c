"""One model's way from its file to a report: rewrite, export, build, compare."""
