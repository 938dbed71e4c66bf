"""How much memory trials need, and which of them may run together."""
