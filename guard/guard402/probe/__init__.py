"""Unpaid requests to URLs that come from listings and agents, and so cannot be trusted."""
