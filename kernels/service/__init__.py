"""The kernel service: one process that answers order-statistic queries for many clients."""
