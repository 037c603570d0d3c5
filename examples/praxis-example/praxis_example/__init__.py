"""One plugin of each kind for Praxis, to copy from."""
