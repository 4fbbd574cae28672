"""Getting scores out of one model on one machine, whatever it does: in this process or in a supervised child."""
