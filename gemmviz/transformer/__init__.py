"""The matrix products of a Transformer, from its Hugging Face style config."""

from gemmviz.transformer.products import transformer_products

__all__ = ["transformer_products"]
