"""Yum repositories: indexes, downloads, package streams and the cache."""
