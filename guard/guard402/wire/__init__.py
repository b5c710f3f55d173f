"""Lets one coroutine serve sync and async callers, on httpx and httpx2."""
