"""The methods, one to a file or a package. `method.Method` is their base class."""
