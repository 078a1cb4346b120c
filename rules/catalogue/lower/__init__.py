"""Rewrites what the exporter lacks or gets wrong. A file holds a family of operators."""
