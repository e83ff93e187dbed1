"""The sentences and tables that the terminal and the report show."""
