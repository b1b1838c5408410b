"""The commands of `porthole-mofa`, one to a file."""
