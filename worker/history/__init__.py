"""Recording each account's history, and filling its gaps from the backend."""
