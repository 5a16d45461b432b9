"""What the commands print: summaries, reviews and tables, as text and as JSON."""
