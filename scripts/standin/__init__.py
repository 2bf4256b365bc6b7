"""Stand-ins for AMD's and AlmaLinux's servers, for the tests, the demo and the benchmark.

A stand-in is a folder with two mirrors in it: amd/ for --mirror and almalinux/ for --os-mirror.
All that is in them is signed with signing.public_key(), for --key.
"""
