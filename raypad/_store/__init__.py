"""Plans, fingerprints, score tables and run folders."""
