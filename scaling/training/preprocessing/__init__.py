"""Conversion of table columns to model inputs."""
