"""The steps of `raypad export`: a graph, a threshold with its rates, a check, and instructions for a deployer."""
