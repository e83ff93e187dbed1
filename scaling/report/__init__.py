"""The text, charts and files of a report. All statistics come from `scaling.analysis`."""
