"""The Messages API: its client and its wire format."""
