"""The tables of Zuo, Man and Luo, "Unsupervised Visual Learning: An Empirical Study"."""
