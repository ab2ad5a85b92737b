"""The 3D autoencoder: training and encoding."""
