"""Results to the terminal, files, HTML and MLflow."""
