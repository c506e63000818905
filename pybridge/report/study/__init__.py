"""The pages of simulation studies: the page of any kind, and the bundled kinds' views."""
