"""Evaluation, pictures and progress, for any method."""
