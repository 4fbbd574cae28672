"""What every other part stands on: files, Ray, the console and options."""
