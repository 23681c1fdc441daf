"""A turn as it happens: the updates of `stream` and `tail`."""
