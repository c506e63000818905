"""The verdict: from flagged scores to kinds of fault, supported uses and sentences."""
