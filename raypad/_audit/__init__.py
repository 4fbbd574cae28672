"""The steps of `raypad audit`: measuring datasets, a file for each check, and what is shown of the findings."""
