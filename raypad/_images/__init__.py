"""From bytes to the picture a person sees."""
