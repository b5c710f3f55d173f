"""What the adapters for HTTP libraries share. Nothing here knows one library from another."""
