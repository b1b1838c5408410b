"""What a front end works with, and the operations that it asks for."""
