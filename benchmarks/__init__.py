"""Scripts that measure our speed or accuracy beside a peer's: `python -m benchmarks.NAME`."""
