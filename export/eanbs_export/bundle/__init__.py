"""The stage `export`, which writes the trained model as a bundle and checks it."""
