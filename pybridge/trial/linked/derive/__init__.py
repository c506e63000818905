"""The columns and rows of linked tables that rules give: copies, lookups and formulas."""

from pybridge.trial.linked.derive.derivations import Derivations, source_tables, tables_read

__all__ = ["Derivations", "source_tables", "tables_read"]
