"""Model descriptions, the scorer protocol and one file per kind."""
