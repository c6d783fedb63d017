"""Images and words in one space: classes from their names, words for clusters, and search."""
