"""The methods that come with raypad, a file for each. Listing them imports no torch.

Users copy the teams' files as a start for their own, so those import only raypad's public modules. The names of all
layers and buffers are the keys in users' weights files, and must not change.
"""

PROBE = "probe"
LORA = "lora"
NAMES = (PROBE, LORA, "asmodeus", "frife", "idvc", "secure_id")
