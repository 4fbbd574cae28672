"""What `rescore` adds to a sweep: history, what changed, and alarms. One pass of `rescore` is called a tick."""
