"""Restarts that keep the clients' connections."""
