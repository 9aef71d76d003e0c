"""Each study's labels of findings: from a label file or the source's columns, else from a report labeller."""
