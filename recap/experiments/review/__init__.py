"""Pages that show radiologists where a model's drafts go wrong."""
