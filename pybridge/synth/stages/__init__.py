"""Stages: conditional models, each of which draws a variable from those before it."""
