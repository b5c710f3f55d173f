"""The parts of `guard402 pay`."""
