"""Requests, answers, errors and images, and the interfaces that models implement. Nothing here imports torch."""
