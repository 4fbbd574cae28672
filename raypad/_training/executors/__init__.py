"""Where training runs: in this process (`local`), or on Ray Data and Ray Train (`ray_train`)."""
