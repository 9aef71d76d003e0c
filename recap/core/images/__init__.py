"""Radiographs, from files to what an encoder reads."""
