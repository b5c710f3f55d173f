"""The adapter for httpx and httpx2, sync and async."""
