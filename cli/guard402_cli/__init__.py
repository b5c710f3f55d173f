"""The `guard402` command. It renders what the library decides."""
