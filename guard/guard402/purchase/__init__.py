"""The purchase flow and the money rules. It awaits ports and does no I/O of its own."""
