"""Lets other programs pay through a guard: the MCP tools."""
