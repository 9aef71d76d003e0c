"""`recap serve`: a Gradio page and an HTTP API, on loopback."""
