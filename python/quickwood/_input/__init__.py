"""From the tables and targets that users hold to what the core takes."""
