"""What the tests stand on: real nats-servers, real HTTP on loopback, and real foliocast processes."""
