"""What `recap report` does: one study's draft, or a resumable batch with a JSON line for each of many."""
