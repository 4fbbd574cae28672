"""The methods that come with raypad, a file for each. Listing them imports no torch.

Users copy these files as a start for their own, so they import only raypad's public modules. The names of their
layers and buffers are the keys in users' weights files, and must not change.
"""

NAMES = ("asmodeus", "frife", "idvc", "secure_id")
