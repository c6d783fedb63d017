"""Turns config files and flags into a method, data and settings."""
