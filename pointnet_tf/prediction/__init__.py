"""Opening a model, and using it on files and arrays."""
