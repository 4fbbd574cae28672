"""From scores to results, by a sorted merge that runs in-process or on Ray."""
