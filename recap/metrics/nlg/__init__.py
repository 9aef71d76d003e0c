"""The arithmetic of the natural language generation (NLG) metrics: BLEU and ROUGE-L (`text`), METEOR, CIDEr."""
