"""Standard errors, and what can be concluded from a causal forest."""
