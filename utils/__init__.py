"""Maintainers' scripts. They are not installed; run them from the checkout with `python -m utils.NAME`."""
