"""What answers the page: routes, uploads, and the worker processes that read recipes and data."""
