"""Runs `train.py` many times, and puts the results side by side. Start reading at `study.py`."""
