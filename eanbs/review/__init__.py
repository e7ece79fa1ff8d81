"""A queue for fact-checkers: one page, with a card for each claim and the evidence about it."""
