"""The result folder, and the reports in it."""
