"""`recap serve`: an HTTP API, and a page on which a reader finishes a draft."""
