"""Talking to one API server. Client exceptions end here."""
