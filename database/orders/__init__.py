"""What the gate stores: orders, each account's rules, halts and the audit trail."""
