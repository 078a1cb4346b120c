"""What only the finished graph shows."""
