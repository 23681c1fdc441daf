"""The files of the add-ons: those that people type, and those that keep progress."""
