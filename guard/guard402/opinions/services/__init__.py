"""A client for each hosted service."""
