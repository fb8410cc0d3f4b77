"""What every layer shares: dtypes, row layouts, common checks and Python's operators."""
