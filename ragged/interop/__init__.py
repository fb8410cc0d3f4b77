"""Exchange with other libraries. Each is an extra, imported when it is first needed."""
