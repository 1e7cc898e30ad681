"""Predictions for a GPU from its data sheet, with coefficients that were fitted to other GPUs' runs."""
