"""The Agent tab: a conversation with the model, and the calls that it makes."""
