"""Samples, weights, designs, columns and formulas. This is the first layer that knows pandas."""
