"""Two ways to run workers over tasks: in local processes, and in a Ray Data actor pool."""
