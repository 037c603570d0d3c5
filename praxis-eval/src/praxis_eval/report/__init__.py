"""Self-contained pages, made from records alone."""
