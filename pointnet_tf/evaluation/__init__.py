"""Scoring a model on a split, and reporting it."""
