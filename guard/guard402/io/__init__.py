"""Bounded input and output, the sync and async runtimes, and the rules on addresses."""
