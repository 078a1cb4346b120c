"""Rules that no single node shows. `repair.py` runs the steps beside each."""
