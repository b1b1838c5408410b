"""Conversations in which a model drives the tools, and their export and replay."""
