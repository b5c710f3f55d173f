"""Looks at sellers without paying them."""
