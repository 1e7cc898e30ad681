"""The mutation test of grading: kernels with one change each, what a GPU makes of them, and what grading does."""
