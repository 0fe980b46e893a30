"""One module per model, named after the function that fits it."""
