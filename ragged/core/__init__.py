"""The data model: flat data, and the arrays of offsets (*levels*) that divide it into rows."""
