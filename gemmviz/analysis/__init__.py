"""What follows from the hardware's rules alone: no GPU, no fitting. Sizes may be arrays, which broadcast."""
