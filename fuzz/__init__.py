"""Fuzzing of the parsers. driver.py says how to run it."""
