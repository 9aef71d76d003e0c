"""From a user's files to the studies that they hold."""
