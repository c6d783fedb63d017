"""`python -m studies suite`: how well `python -m uvl` does on a folder of labelled sets."""
