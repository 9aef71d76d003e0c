"""From next-token distributions to a report: search, logits processors and reranking."""
