"""Batch active learning as pure functions of scores: strategies, their replay and their choice."""
