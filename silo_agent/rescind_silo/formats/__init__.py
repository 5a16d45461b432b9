"""What reads state that an earlier release stored. One module for each format."""
