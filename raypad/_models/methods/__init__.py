"""The methods that come with raypad, a file for each. Listing them imports no torch."""

NAMES = ("asmodeus", "frife", "idvc", "secure_id")
