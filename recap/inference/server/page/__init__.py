"""The served page. The browser holds the reader's work; the server only caches what it can be sent again."""
