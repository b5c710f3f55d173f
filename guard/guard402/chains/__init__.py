"""Reads from the user's own RPCs."""
