"""From next-token distributions to a report, in the order in which stage2/generator.py uses them.

kv_cache.py           The KV cache, and decoding a token at a time
logits_processors.py  Classifier-free guidance, suppressed tokens, the n-gram ban and the length limit
beam_search.py        Beam search (Section 4.3)
sampling.py           Epsilon sampling, for further candidates
withholding.py        Post-editing: removes what the model had no means to know, with pruning.py
mbr.py                Minimum Bayes risk (MBR) reranking of the candidates
sentence_mbr.py       MBR over their sentences
corrections.py        A user's corrections of Stage 1; contradictions.py removes what disagrees with them
"""
