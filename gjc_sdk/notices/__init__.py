"""Telling a person in a chat what needs them, with no model, and going on until they know."""
