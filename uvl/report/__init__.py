"""Shows a clustering as one self-contained web page. It knows nothing of run folders."""
