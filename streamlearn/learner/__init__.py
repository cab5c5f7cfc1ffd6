"""The perceptron: one compiled rule, the state that it works on, and its river classifier."""
