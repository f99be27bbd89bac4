"""Results as pictures and as a web page."""
