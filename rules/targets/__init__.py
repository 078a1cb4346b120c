"""What each version of the exporter can and cannot do, as data."""
