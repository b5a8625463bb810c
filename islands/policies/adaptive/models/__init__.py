"""What predicts: the evidence, the two cost models, and the chance of failure."""
