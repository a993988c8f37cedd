"""Where the heart was in each image, and which images to trust."""
