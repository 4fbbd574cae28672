"""Users' tables, labels, folder layouts and Parquet shards."""
