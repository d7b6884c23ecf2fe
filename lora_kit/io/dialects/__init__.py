"""A file for each way in which other tools write data. It declares a Dialect under its own name, in capitals."""
