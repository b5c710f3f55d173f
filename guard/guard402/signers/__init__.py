"""Keys, and the payloads that they sign."""
