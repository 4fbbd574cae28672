"""From scores to results, by a sorted merge that runs in this process or on Ray. `reduce.py` has the stages."""
