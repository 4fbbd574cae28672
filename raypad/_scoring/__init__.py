"""From units to score tables, on a Ray Data actor pool."""
