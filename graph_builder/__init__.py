"""The disease progression graph: built offline by PMI, queried per study."""
