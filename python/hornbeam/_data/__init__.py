"""Conversion of user input (tables, targets and weights) to the types that the core reads."""
