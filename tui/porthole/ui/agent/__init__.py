"""The Agent tab: a conversation with Claude, and the calls that it makes."""
