"""From studies to Stage 2's batches.

cases.py            A study's inputs, and dropping some of them
inputs.py           Tokenising and collating, and the ablations
graph_batch.py      Collating the subgraphs
history.py          History dropout
sentence_mixing.py  Sentence-mixing augmentation
"""
