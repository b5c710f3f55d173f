"""Drives the real purchase flow and a real store through faults that are chosen from a seed."""
