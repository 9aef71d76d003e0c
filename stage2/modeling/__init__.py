"""The paper's equations for Stage 2 (Section 3.3).

    encoders.py   h^c = Encoder_o([X^c; [F*V]; O^c]) and h^p = Encoder_p([X^p; Y^p])
    decoder.py    h_t = α · h̃^p_t + (1 − α) · h̃^c_t
    rgcn.py       h_i ← ReLU(1/c_i Σ W_r h_k + W_0 h_i)
    reasoning.py  PrR: ps_t(e), p_G and the gate g
    mixture.py    p(y_t) = (1 − g) · p_V + g · p_G
    losses.py     L_S2 = L_NLL + λ · L_g
    network.py    The whole, which is the place to start
    layers.py     Attention, feed-forward and positions, as in BART

The KV cache is in stage2/decoding/kv_cache.py.
"""
