"""Brings every dialect to plain operators of one opset, before they have shapes."""
