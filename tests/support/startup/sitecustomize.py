"""Python runs this as it starts, in the processes that tests start: conftest.py puts this folder on PYTHONPATH.

Most of those processes do little but import torch, Ray or MLflow. That makes many objects and little garbage, and
Python would search them for it after every 700 objects.
"""

import gc

gc.set_threshold(100_000)
