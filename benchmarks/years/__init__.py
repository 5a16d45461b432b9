"""Three years of one model: monthly extracts, erasures and refreshes, on a simulated clock."""
