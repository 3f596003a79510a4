"""What a tree and a forest should be, in plain NumPy. Nothing here imports quickwood."""
