"""A hospital's archive: images as a PACS exports them, and reports as a RIS does."""
