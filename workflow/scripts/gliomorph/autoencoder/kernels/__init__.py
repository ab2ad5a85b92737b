"""Fast kernels of the encoder. `Autoencoder.encode_image` is their reference."""
