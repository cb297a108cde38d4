"""The compiled engine of the searches over causal orders: a memo of families, moves on an order, and their driver."""
