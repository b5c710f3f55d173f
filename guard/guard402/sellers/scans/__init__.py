"""Preflight for many endpoints at once."""
