"""What the methods share beside networks: checks of settings, precision and logging."""
