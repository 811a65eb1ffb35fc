"""The likelihood of any specification, its curvature, and exact inference for each row."""
