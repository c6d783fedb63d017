"""Fetches and reads the files in which data sets are published."""
