"""The only code that touches a driver."""
