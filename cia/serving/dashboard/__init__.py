"""The web dashboard, the HTML report, and Prometheus metrics."""
