"""From a float model and samples to a Q/DQ model, and what that loses. It builds no program."""
