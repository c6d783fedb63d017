"""The choice of a device, and the fast paths of a GPU."""
