"""The mutation test of grading: kernels with one change each, judged by a GPU and then graded."""
