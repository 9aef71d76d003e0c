"""The disease progression graph (Section 2.2): built offline by PMI, and queried per study.

    entities.py  The spatial and temporal entities E^S and E^T
    pmi.py       PMI(x̄, x̂) = log p(x̄, x̂) / (p(x̄) p(x̂))
    building.py  Counting on the training reports, and keeping the top K
    graph.py     G = <V, R>, and its file
    subgraph.py  One study's part: e → o^p → o^c → e

The R-GCN that encodes it is stage2/modeling/rgcn.py.
"""
