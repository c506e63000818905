"""Any table: typed columns by name, model formulas, design matrices and file formats."""
