"""Train one cell with one seed."""
