"""Ganesh, "Ensembles, PCA, and K-Means on MNIST" (2020): sevens against nines."""
