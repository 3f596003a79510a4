"""The public estimators: one module for each kind of forest."""
