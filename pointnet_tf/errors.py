"""The one exception that stands for bad input."""


class PointNetError(ValueError):
    """A problem that the user can fix. Its message names the file, what was expected and what was found."""
