"""What each command does, whether the command line or Python asked for it."""
