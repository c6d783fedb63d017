"""Import paths of release 0.1.0 whose code has moved. The package above finds them here."""
