"""A cluster of one node, with the real programs, in namespaces of its own."""
