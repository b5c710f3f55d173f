"""Every bound on untrusted input, time and storage. docs/limits.md has the same table."""

KIB = 1024
MIB = 1024 * KIB

# A challenge
CHALLENGE_HEADER_BYTES = 64 * KIB
CHALLENGE_BODY_BYTES = MIB  # after decompression
CHALLENGE_READ_SECONDS = 10.0
OPTIONS = 64
JSON_DEPTH = 64

# A request
CHECKED_BODY_BYTES = MIB  # a larger body is spooled to disk, and its schema is not checked
ECHO_HEADER_BYTES = 8000  # proxies commonly refuse a header line over 8 KiB

# A policy
MAX_DOLLARS = 1_000_000_000

# The store
STORE_WAIT_SECONDS = 10.0
STORE_CONNECT_SECONDS = 5
QUOTES_PER_ENDPOINT = 200
PRICES_PER_ENDPOINT = 1000
HOLDS_PER_ENDPOINT = 50
PAYMENTS_RESOLVED_PER_REFUSAL = 25
