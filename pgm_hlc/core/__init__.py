"""What a model is, apart from its graph: declarations, a schema and a fit, and their form in pgmpy."""
