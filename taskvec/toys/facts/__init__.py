"""A small ordinary decoder, trained from scratch on made-up facts and saved as any other model."""
