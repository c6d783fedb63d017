"""Saves a run as it trains, and continues it exactly."""
