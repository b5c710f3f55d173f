"""What deserves a signature: rules, drift and policy. Pure."""
