"""Wires the parts into what users call."""
