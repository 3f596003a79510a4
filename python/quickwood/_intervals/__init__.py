"""The prediction intervals of quantile forests, and warnings of rows that they will miss."""
