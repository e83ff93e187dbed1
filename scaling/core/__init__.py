"""Errors, value types, configuration, files and text that every layer uses."""
