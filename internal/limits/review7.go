package limits

// Hits is how many values may be masked in one message, and how many runs of hidden text removed.
const Hits = 250_000
