"""Every feature, through Python and the command, at its usual size and at ten times that."""
