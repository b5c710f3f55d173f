"""Delivers alerts to the log, a file, a webhook and the user's callback."""
