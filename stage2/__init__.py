"""Stage 2 (Section 3.3): the report, from the images, the prior record, the observations and the graph.

The paper                                  File
h^c = Encoder_o(...), h^p = Encoder_p(...) modeling/encoders.py
The decoder and its gate α                 modeling/decoder.py
R-GCN                                      modeling/rgcn.py
PrR: ps_t(e), p_G and the gate g           modeling/reasoning.py
p_V, and the mixture p(y_t)                modeling/mixture.py
L_NLL, L_g and L_S2                        modeling/losses.py
All of these, put together                 modeling/network.py
The w/o ablations                          `InputBuilder.visible` in data/inputs.py
PMI and the graph (Section 2.2)            ../graph_builder/pmi.py and subgraph.py

Beyond its equations
The KV cache                               decoding/kv_cache.py
Beam search and logits processors          decoding/beam_search.py and logits_processors.py
Minimum Bayes risk (MBR) decoding          decoding/mbr.py and sentence_mbr.py
From studies to drafts                     generator.py
Which input gave each token                attribution.py
Training, and starting from a trained one  training.py and warm_start.py
Auxiliary losses, HC-LLM's among them      objectives.py and constraints.py
"""
