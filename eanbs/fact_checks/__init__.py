"""Match posts with published fact-checks. This needs no labels, no model and only the base install."""
