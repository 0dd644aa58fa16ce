"""The no-U-turn sampler, its adaptation, and the rule that selects it."""
