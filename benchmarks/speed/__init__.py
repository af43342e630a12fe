"""`make bench`: every task and operator, beside what a user would write instead."""
