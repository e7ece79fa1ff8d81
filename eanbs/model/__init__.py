"""The networks: frozen encoders, and the EANBS head that is trained on their outputs."""
