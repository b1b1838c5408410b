"""The dialogs that the main screen opens."""
