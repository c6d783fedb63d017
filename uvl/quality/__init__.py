"""Finds what may not belong: duplicates, flaws and outliers."""
