"""Whole passes of Transformers with random weights, as a good server runs them."""
