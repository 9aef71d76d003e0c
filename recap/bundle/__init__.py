"""A folder of wheels and pretrained weights, for a machine without internet. The Makefile runs it, in a checkout.

Checking and installing come before any package is there, so they use the standard library alone.
"""
