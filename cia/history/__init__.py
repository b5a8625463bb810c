"""A task's past, in bounded memory."""
