"""What the readers of every task's annotations share."""
