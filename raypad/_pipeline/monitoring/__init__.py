"""What `rescore` adds to a sweep: history, what changed, gates and alarms."""
