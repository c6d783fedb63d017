"""Many runs of `train.py`, and their results side by side."""
