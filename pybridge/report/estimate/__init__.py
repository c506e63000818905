"""The page of `estimate`, laid out for a clinical study report."""
