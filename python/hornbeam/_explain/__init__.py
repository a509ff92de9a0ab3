"""The implementation of `Model`'s explanation methods. It depends only on NumPy."""
