"""Receive photographs from cameras, and return results to a PACS."""
