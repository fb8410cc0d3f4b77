"""The data model: levels of offsets, and flat data under them."""
