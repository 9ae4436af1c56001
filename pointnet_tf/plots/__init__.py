"""The pictures that commands write, one kind a module."""
