"""Delivers alerts to the log and the user's callback, and through the store to the other sinks."""
