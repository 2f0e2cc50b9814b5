package limits

// What `unmask` keeps for one server. The values seen last that fit both bounds are always there, and
// never more than twice as much.
const (
	RememberedValues = 4_096
	RememberedBytes  = 2 << 20
)
