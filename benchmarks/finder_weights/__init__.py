"""Training the card finder that ships with raypad."""
