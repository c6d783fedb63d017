"""The labelled images as a data set, in the forms that other tools read."""
