"""Tokens of the admin API, and the support bundle, without Kubernetes."""
