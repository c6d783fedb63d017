"""Runs a method on data with Lightning. `runner.run_method` is the way in."""
