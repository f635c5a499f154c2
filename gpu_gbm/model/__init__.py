"""The trained model: its trees, its schema and its file."""
