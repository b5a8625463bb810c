"""From what a user gives, or a call's arguments, to a row of numbers."""
