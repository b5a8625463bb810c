"""A task's recent runs, sampled runs, timelines and failures, in bounded memory."""
