"""From the files that users have to a corpus. A format's reader yields records; `builder` does the rest."""
