"""The adapter for requests."""
