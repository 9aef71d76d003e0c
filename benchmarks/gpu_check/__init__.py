"""`make gpu-check`: does recap work on this machine's accelerator? It downloads nothing."""
