package proc

// Inherited is nil: Windows has no limit on open files, and no niceness.
func Inherited() *Resources { return nil }

// Nice is zero.
func Nice() int { return 0 }
