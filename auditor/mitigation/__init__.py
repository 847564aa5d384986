"""Retraining a copy of the classifier against its bias."""
