"""How a seller's terms have moved: against a baseline, and between two quotes."""
