"""What `raypad doctor` checks and measures on one node."""
