"""What the estimators make of their arguments: names, directions, sparse matrices and choice sets."""
