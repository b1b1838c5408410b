"""Read the tables that users bring: views and sample metadata."""
