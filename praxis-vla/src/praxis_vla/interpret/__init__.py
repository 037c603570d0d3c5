"""Sparse features of a policy's activations, and what they go with. The evidence is associative."""
