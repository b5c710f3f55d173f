"""The values that every layer shares: money, networks, assets, requests, findings and errors."""
