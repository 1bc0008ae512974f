"""The numerical work under the estimators."""
