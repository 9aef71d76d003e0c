"""Run folders: the steps from a corpus to scored reports."""
