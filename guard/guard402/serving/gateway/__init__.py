"""The gateway, which pays for any program that can speak HTTP."""
