"""Speed against a peer, side by side in one run: `python -m benchmarks.NAME`."""
