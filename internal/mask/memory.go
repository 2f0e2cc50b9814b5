package mask

// SetKey sets the key from which the masks of recognised values are made.
func (s *Set) SetKey(_ []byte) {}
