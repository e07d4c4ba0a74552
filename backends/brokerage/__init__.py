"""What the brokers' adapters share."""
