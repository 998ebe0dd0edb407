"""The settings that a study may give, and the lookup of methods by name."""
