"""Running a call's attempts: as functions, coroutines or generators."""
