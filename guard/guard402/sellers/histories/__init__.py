"""How sellers have behaved over time."""
