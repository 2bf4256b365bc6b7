"""Yum and apt repositories: indexes, signatures, downloads, package streams and the cache."""
