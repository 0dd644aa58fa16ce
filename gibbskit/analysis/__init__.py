"""Analysis of a run: draws, summaries, predictives and clusters."""
