"""The web dashboard, the report that is a still of it, and Prometheus metrics."""
