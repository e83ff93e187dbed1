"""Readers of tables, numbers, dates, vectors and images, and a spreadsheet-safe CSV writer."""
