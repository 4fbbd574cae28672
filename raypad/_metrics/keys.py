"""The names under which results keep slices, rates and thresholds."""

SliceKey = tuple[str, str]  # a breakdown and one of its values
OVERALL: SliceKey = ("", "")

# The breakdown that `--group` makes.
GROUPS = "country_group"
