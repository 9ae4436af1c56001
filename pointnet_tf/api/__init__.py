"""The Python API. Each command is one of these calls."""
