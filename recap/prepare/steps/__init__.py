"""What is done to every format's records. `build_corpus` calls these steps in order."""
