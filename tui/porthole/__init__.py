"""Porthole: a terminal client for several MCP servers at once."""

__version__ = "0.2.0"
