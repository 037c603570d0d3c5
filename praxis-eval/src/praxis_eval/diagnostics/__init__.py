"""How a policy behaves, from its traces alone."""
