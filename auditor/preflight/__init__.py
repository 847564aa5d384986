"""Before an audit: writing its config, and checking it."""
