"""Finding a report's sections."""
