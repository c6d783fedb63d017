"""From names, answers and given labels to a class for each picture."""
