"""Other projects' policies behind the reset/act contract."""
