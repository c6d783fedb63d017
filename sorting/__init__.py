"""One command that sorts a folder: stored features, clusters, answers and findings."""
