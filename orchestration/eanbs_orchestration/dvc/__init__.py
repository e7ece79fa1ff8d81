"""Generate dvc.yaml from the stage table, and run the stages through DVC."""
