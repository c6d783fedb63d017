"""The methods, one to a file. `method.Method` is what they share."""
